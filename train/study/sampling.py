"""Chooses the posts to label next: at random, for their variety, or where a model is unsure."""

import collections
import itertools
import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from ...configs.options import MULTILINGUAL_STUDENT, STUDENT_MODEL
from ...errors import InputError
from ...input_pipeline.labelled.sheets import (
    CODER,
    LABEL,
    UNCERTAIN,
    VARIED,
    Draw,
    Stream,
    draws_in,
)
from ...input_pipeline.labelled.votes import is_missing
from ...input_pipeline.tables.grouping import Grouping
from ...input_pipeline.tables.raw_posts import rows_with_text, sample_of
from ...input_pipeline.tables.table import Table
from ...input_pipeline.text.chunks import Chunk, encode_chunk
from ...input_pipeline.text.language import is_english
from ...input_pipeline.text.near_copies import near_copy_hash
from ...input_pipeline.text.normalize import normalize
from ..estimation.design import Domain
from ..evaluation.calibration import Calibration
from ..evaluation.wilson import wilson_interval
from .cells import Cells
from .matching import SampledRow, find_posts
from .population import Population, Post
from .random_sample import grouping_of, require_random, sampled_rows

if TYPE_CHECKING:
    from ..inference.predictor import Predictor

log = logging.getLogger(__name__)

_LEAST_CANDIDATES, _CANDIDATES_EACH, _MOST_VARIED = 4000, 10, 5000
_LEAST_IN_A_GROUP = 2  # for a variance

Drawn = list[tuple[Post, Draw]]


def random_posts(
    population: Population,
    size: int,
    seed: int,
    labelled: Sequence[Table],
    grouping: Grouping | None,
) -> tuple[Drawn, list[int]]:
    """With the positions of these and of the earlier ones. Earlier groups are kept to.

    Copies and labelled posts stay in, or the sample would not stand for all the posts.
    """
    _require_every_coder(labelled)
    earlier = [row for sheet in labelled for row in _finished_rows(sheet, seed)]
    require_random(earlier, len(population))
    draws = [draw for _, draw in earlier if draw]
    if before := grouping_of(earlier, population):
        if (
            grouping
            and (population.group_numbers(grouping) != population.group_numbers(before)).any()
        ):
            raise InputError(f"--labelled was drawn by {before.by[0]!r}; give that to --by")
        stream = next(draw.stream for draw in draws if draw.stream.grouping == before)
    elif grouping:
        stream = Stream(seed, grouping=grouping)
    else:
        stream = max(
            (draw.stream for draw in draws), key=lambda it: it.format, default=Stream(seed)
        )
    done = max((draw.number for draw in draws if draw.stream == stream), default=0)
    known = {*find_posts(earlier, population)}  # which refuses a sheet of other posts
    groups = population.group_numbers(stream.grouping)
    sizes = np.bincount(groups)
    if stream.grouping and size + len(known) < sizes.clip(max=_LEAST_IN_A_GROUP).sum():
        raise InputError(
            f"{size:,} posts are too few for {len(sizes):,} groups; raise --n to "
            f"{_LEAST_IN_A_GROUP * len(sizes):,} at the very least, or choose fewer groups"
        )
    numbered = enumerate(population.drawn(stream, done + size + len(known)), start=1)
    left_out = known if stream.grouping else ()
    chosen = [(n, at) for n, at in numbered if n > done and at not in left_out][:size]
    if not chosen:
        raise InputError("--labelled has every one of the posts; there are no more to draw")
    if earlier:
        log.info(
            "this continues the random sample after its first %s posts",
            f"{max(done, len(known)):,}",
        )
    posts, first = population.at(at for _, at in chosen), Draw.first_of(stream, len(population))
    sizes *= bool(stream.grouping)
    drawn = [
        (posts[at], first._replace(number=number, group_size=int(sizes[groups[at]])))
        for number, at in chosen
    ]
    return drawn, sorted(known | posts.keys())


def describe_widths(
    population: Population, positions: Sequence[int], grouping: Grouping | None
) -> str:
    """The intervals that labels for these posts alone would give, for classes of 50% and 10%."""
    strata = population.group_numbers(grouping)
    cells = Cells.of(np.array(positions), strata, strata if grouping else None)
    domains = cells.domains(cells.design(np.bincount(cells.of_post)))

    def margins(domain: Domain) -> str:
        doubt = max(domain.sampling_variance, 1e-12)
        half, tenth = (50 * np.ptp(wilson_interval(share, 1 / doubt)) for share in (0.5, 0.1))
        return f"±{half:.1f} points for a class of 50%, and ±{tenth:.1f} for one of 10%"

    said = f"{len(positions):,} labels give overall intervals of about {margins(domains[0])}"
    if grouping:
        widest = max(domains[1:], key=lambda domain: domain.sampling_variance)
        said += (
            f"; in each of the {len(domains) - 1:,} groups, {len(widest.rows):,} labels give at "
            f"most {margins(widest)}"
        )
    return f"{said}; a good model narrows these, and four times the labels halve them"


def varied_posts(
    population: Population, size: int, seed: int, labelled: Sequence[Table], encoder: str | None
) -> Drawn:
    from ..inference.embedder import Embedder
    from ..model_io.folder import ModelFolder

    if size > _MOST_VARIED:
        raise InputError(f"--n is over {_MOST_VARIED:,}; for so many, add --random")
    first = Draw(VARIED, 1, len(population), seed)
    posts = _candidates(population, size, first, labelled, ())
    if len(posts) > size:
        texts = [normalize(post.text) for post in posts]
        encoder = encoder or (STUDENT_MODEL if is_english(texts) else MULTILINGUAL_STUDENT)
        vectors = Embedder(ModelFolder.open(encoder)).embed(texts)
        posts = [posts[number] for number in most_varied(vectors, size, seed)]
    return _numbered(posts, first)


def uncertain_posts(
    population: Population, size: int, seed: int, labelled: Sequence[Table], predictor: "Predictor"
) -> Drawn:
    from ..inference.arithmetic import Trial  # it needs JAX

    predictor.require_classes("picking by uncertainty")
    seen, metadata = predictor.folder.seen, predictor.folder.metadata
    first = Draw(UNCERTAIN, 1, len(population), seed)
    posts = _candidates(population, size, first, labelled, np.union1d(seen.trained, seen.tuned))
    pairs = [
        post.row.text(column)
        for post in posts
        if (column := post.table.find(metadata.columns.get("pair", ())))
    ]
    predictor.check_pairs(len(pairs) == len(posts))
    rows = Chunk([post.text for post in posts], pairs if len(pairs) == len(posts) else None)
    start = (Trial(predictor, rows).choose(len(posts)) or predictor).start
    logits = start(encode_chunk(predictor.encoders, rows).posts)()
    chosen = most_uncertain(logits, predictor.calibration, size)
    # In the pool's random order, as their own would tell a coder what the model thinks.
    return _numbered([posts[number] for number in sorted(chosen)], first)


def _require_every_coder(sheets: Sequence[Table]) -> None:
    """One coder's sheet alone would seem to end the draw before the others' last posts."""
    draws = [draw for sheet in sheets if sheet.find((CODER,)) for draw in draws_in(sheet) if draw]
    numbers = {draw.number for draw in draws if draw.is_random}
    is_one_draw = len({draw.stream for sheet in sheets for draw in draws_in(sheet) if draw}) == 1
    if is_one_draw and numbers and len(numbers) <= max(numbers) - min(numbers):
        raise InputError("--labelled lacks posts that were drawn; give it every coder's sheets")


def _finished_rows(sheet: Table, seed: int) -> list[SampledRow]:
    """Its random rows up to the last label, or all if `label` holds only some corrections."""
    rows = [
        (row.draw.number, row)
        for row in sampled_rows(sheet)
        if row.draw and row.draw.is_random and row.draw.seed == seed
    ]
    column = sheet.find((LABEL,))
    filled = [number for number, row in rows if row.post.row.text(column).strip()]
    begun = [row for number, row in rows if number <= max(filled, default=0)]
    return begun if 2 * len(filled) > len(begun) else [row for _, row in rows]


def _candidates(
    population: Population,
    size: int,
    draw: Draw,
    labelled: Sequence[Table],
    known: Sequence[int] | np.ndarray,
) -> list[Post]:
    """A random pool of new posts, since a model need not read a million to find a hundred."""
    dropped = collections.Counter[str]()
    sheets = map(Post._make, rows_with_text(labelled, collections.Counter()))
    done = {*map(int, known), *map(_hash, sheets)}
    for table in population.tables:
        if column := table.find((LABEL,)):
            filled = (row for row in table.rows() if not is_missing(row.text(column)))
            done.update(_hash(Post(table, row)) for row in filled)
    met: set[int] = set()

    def new_posts() -> Iterator[Post]:
        for post in population:
            if (key := _hash(post)) in done or key in met:
                dropped["labelled already" if key in done else "near copies"] += 1
            else:
                met.add(key)
                yield post

    pool = max(_LEAST_CANDIDATES, _CANDIDATES_EACH * size)
    if not (posts := sample_of(new_posts(), pool, draw.seed, draw.method)):
        raise InputError(
            f"every post is labelled already, in a column {LABEL!r}, in --labelled or for the "
            "model; give new posts"
        )
    note_dropped(dropped)
    return posts


def note_dropped(dropped: collections.Counter[str]) -> None:
    for reason, count in dropped.items():
        log.info("posts that were passed over (%s): %s", reason, f"{count:,}")


def _numbered(posts: Sequence[Post], first: Draw) -> Drawn:
    return [(post, first._replace(number=number)) for number, post in enumerate(posts, start=1)]


def most_varied(
    vectors: Float[np.ndarray, "posts width"], size: int, seed: int
) -> Int[np.ndarray, "chosen"]:
    """The post nearest to the centre of each of so many clusters."""
    from sklearn.cluster import KMeans

    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    with warnings.catch_warnings(action="ignore"):  # about posts that have one vector
        centres = KMeans(size, max_iter=20, random_state=seed).fit(vectors).cluster_centers_
    free, chosen = np.ones(len(vectors), bool), []
    for centre in centres:
        chosen.append(np.where(free, vectors @ centre, -np.inf).argmax())
        free[chosen[-1]] = False
    return np.array(chosen)


def most_uncertain(
    logits: Float[np.ndarray, "posts labels"], calibration: Calibration, size: int
) -> Int[np.ndarray, "chosen"]:
    """Each class in turn takes the post nearest to its boundary, so rare classes get as many."""
    margins = calibration.margins(logits, logits)
    margins = np.where(np.isinf(margins), margins.min(axis=1, keepdims=True), margins)
    queues = [iter(order.tolist()) for order in np.argsort(margins, axis=0, kind="stable").T]
    chosen: dict[int, None] = {}
    for queue in itertools.islice(itertools.cycle(queues), min(size, len(logits))):
        chosen[next(post for post in queue if post not in chosen)] = None
    return np.array(list(chosen))


def _hash(post: Post) -> int:
    return near_copy_hash(normalize(post.text))
