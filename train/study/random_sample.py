"""From filled sheets to the labels of a random sample of the posts."""

import collections
import dataclasses
import itertools
import math
import statistics
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from ...errors import InputError
from ...input_pipeline.labelled.examples import Example, LabelledData, RowId, fold_label
from ...input_pipeline.labelled.sheets import FINAL, Draw, Stream, coder_of, draws_in
from ...input_pipeline.labelled.votes import folded_votes
from ...input_pipeline.tables.grouping import Grouping
from ...input_pipeline.tables.table import Table
from ...input_pipeline.text.normalize import normalize
from .matching import SampledRow, find_posts
from .population import Population, Post

_NEVER = math.log(1e-6)  # a chance

Vote = frozenset[str]
"""One coder's labels for one post, folded."""


class _Judgement(NamedTuple):
    position: int
    votes: tuple[Vote, ...]
    is_correction: bool
    coder: str


@dataclasses.dataclass(frozen=True)
class RandomSample:
    name: str
    votes: dict[int, list[Vote]]  # for each post, by its position, in order
    streams: set[Stream | None]  # None if the user vouches for some rows
    grouping: Grouping | None  # within whose groups it was drawn
    strata: Int[np.ndarray, "posts"]
    settled: int  # posts with a correction
    findings: list[str]

    @classmethod
    def of(cls, sheets: LabelledData, population: Population, *, assume_random: bool) -> Self:
        """Sheets that share a post are its coders."""
        every = {
            RowId(place, number): row
            for place, table in enumerate(sheets.tables)
            for number, row in enumerate(sampled_rows(table))
        }
        rows = [every[example.id] for example in sheets.examples]
        require_random(rows, len(population), assume_random=assume_random)
        grouping = grouping_of(rows, population)
        positions, strata = find_posts(rows, population), population.group_numbers(grouping)
        for (post, draw), size in zip(rows, np.bincount(strata)[strata[positions]], strict=True):
            _require_group_size(post, draw, [size])
        invisible = [row for row in every.values() if _is_invisible(row.post.text)]
        excused = [*invisible, *_not_reached(every.values(), rows)]
        _refuse_skips(every.values(), rows, excused, {*positions}, population)
        _refuse_sorted_labels(sheets, rows)
        if missed := strata.max() + 1 - len(np.unique(strata[positions])):
            raise InputError(
                f"the sample was drawn within {strata.max() + 1:,} groups, and {missed:,} of them "
                "have no label yet; label more of its rows, from the top"
            )

        by_sheet = [collections.Counter[_Judgement]() for _ in sheets.tables]
        for example, position in zip(sheets.examples, positions, strict=True):
            cast = _votes_of(example, sheets.multi_label)
            judgement = _Judgement(position, cast, example.is_corrected, example.coder)
            by_sheet[example.id.table][judgement] += 1
        distinct = [sheet for n, sheet in enumerate(by_sheet) if sheet not in by_sheet[:n]]
        votes, overruled = _gathered(judgements := sum(distinct, collections.Counter()))
        coded = collections.Counter(
            it.position for it in judgements.elements() if not it.is_correction for _ in it.votes
        )
        settled = len({it.position for it in judgements if it.is_correction})
        counts = {
            **{f"Rows of the sample with {why}, left out": n for why, n in sheets.dropped.items()},
            "Sheets that repeat another's labels exactly, left out": len(by_sheet) - len(distinct),
            "Coders' labels that a final label replaces": overruled,
            "Posts with several coders": sum(count > 1 for count in coded.values()),
            "Posts still in dispute, where each coder counts equally": (
                sum(len(set(cast)) > 1 for cast in votes.values())
            ),
        }
        findings = [f"{what}: {count:,}" for what, count in counts.items() if count]
        streams = {row.draw and row.draw.stream for row in rows}
        if None in streams:
            findings.append("That the sample is random was assumed, as it does not record its draw")
        name = ", ".join(dict.fromkeys(table.path.name for table in sheets.tables))
        return cls(name, votes, streams, grouping, strata, settled, findings)

    @property
    def positions(self) -> Int[np.ndarray, "labelled"]:
        return np.array(list(self.votes))

    def vote_shares(self, labels: Sequence[str]) -> Float[np.ndarray, "labelled labels"]:
        columns = {fold_label(label): column for column, label in enumerate(labels)}
        shares = np.zeros((len(self.votes), len(labels)))
        for row, votes in zip(shares, self.votes.values(), strict=True):
            for label, count in collections.Counter(itertools.chain(*votes)).items():
                row[columns[label]] = count / len(votes)
        return shares

    def mean_ratings(self) -> Float[np.ndarray, "labelled"]:
        of_posts = (map(float, itertools.chain(*votes)) for votes in self.votes.values())
        return np.array([*map(statistics.fmean, of_posts)])


def sampled_rows(sheet: Table) -> Iterator[SampledRow]:
    for row, draw in zip(sheet.rows(), draws_in(sheet), strict=True):
        yield SampledRow(Post(sheet, row), draw)


def require_random(rows: Sequence[SampledRow], posts: int, *, assume_random: bool = False) -> None:
    """The user can vouch for a row without a record, but not against its record."""
    recorded = {id(post.table) for post, draw in rows if draw}
    for post, draw in rows:
        if not draw and id(post.table) in recorded:
            raise InputError(
                f"{post.place} does not say how it was drawn, unlike the other rows; "
                "delete the row if it was added, or restore its columns that begin with sample_"
            )
        if not draw and not assume_random:
            raise InputError(
                f"{post.place} does not say how it was drawn; restore its columns that begin with "
                "sample_, or draw a sample with `pragmax sample --random`, or add --assume-random "
                "if you know that it is random"
            )
        if draw and not draw.is_random:
            raise InputError(
                f"{post.place} was picked as {draw.method}, which would bias the shares; "
                "give only rows from `pragmax sample --random`"
            )
        if draw and (draw.out_of != posts or not 0 < draw.number <= posts):
            raise InputError(
                f"{post.place} was drawn as number {draw.number:,} from {draw.out_of:,} posts, and "
                f"these are {posts:,}; give the posts that it was drawn from"
            )


def grouping_of(rows: Sequence[SampledRow], population: Population) -> Grouping | None:
    """A simple random sample is random within any groups too, so it may be among them."""
    drawn = {it: post for post, draw in rows if draw and (it := draw.stream.grouping)}
    first = next(iter(drawn), None)
    for grouping, post in drawn.items():
        try:
            strata = population.group_numbers(grouping)
        except InputError as error:
            raise InputError(
                f"{post.place} was drawn by {grouping.by[0]!r}, and {error}"
            ) from error
        if first and not np.array_equal(strata, population.group_numbers(first)):
            raise InputError(
                f"{post.place} was drawn by {grouping.by[0]!r}, and {drawn[first].place} by other "
                "groups, so they cannot be weighted together; give only one of those samples"
            )
    sizes = {*np.bincount(population.group_numbers(first)).tolist()}
    for post, draw in rows:
        _require_group_size(post, draw, sizes)
    return first


def _require_group_size(post: Post, draw: Draw | None, sizes: Collection[int]) -> None:
    if draw and draw.group_size and draw.group_size not in sizes:
        raise InputError(
            f"{post.place} was drawn from a group of {draw.group_size:,} posts, which has changed "
            f"since; give the posts as they were, with their {draw.by!r}"
        )


def _not_reached(every: Iterable[SampledRow], labelled: Sequence[SampledRow]) -> list[SampledRow]:
    """Coders who share out the posts may each stop at another place."""
    last = collections.defaultdict[tuple[int, str, Stream], int](int)

    def keyed(
        rows: Iterable[SampledRow],
    ) -> Iterator[tuple[tuple[int, str, Stream], int, SampledRow]]:
        for _, of_table in itertools.groupby(rows, lambda row: id(row.post.table)):
            coder = coder_of((sheet := list(of_table))[0].post.table)
            for row in sheet:
                if row.draw and (name := coder(row.post.row)) not in ("", FINAL):
                    yield (id(row.post.table), name, row.draw.stream), row.draw.number, row

    for sheet, number, _ in keyed(labelled):
        last[sheet] = max(last[sheet], number)
    return [row for sheet, number, row in keyed(every) if number > last[sheet]]


def _refuse_skips(
    every: Collection[SampledRow],
    rows: Sequence[SampledRow],
    excused: Sequence[SampledRow],
    labelled: Collection[int],
    population: Population,
) -> None:
    """The rows were drawn in a random order, so coders may stop early, but may skip none."""
    sheets = collections.defaultdict[Stream, set[int]](set)
    for draw in filter(None, (row.draw for row in rows)):
        sheets[draw.stream].add(draw.number)
    for stream, drawn in sheets.items():
        skipped = {*range(1, max(drawn))} - drawn
        skipped -= {draw.number for _, draw in excused if draw and draw.stream == stream}
        if skipped and any(each.grouping for each in sheets):  # it leaves out what another has
            order = population.drawn(stream, max(drawn))
            skipped = {number for number in skipped if order[number - 1] not in labelled}
        if not skipped:
            continue
        blank = (
            (post, draw.number)
            for post, draw in every
            if draw and draw.stream == stream and draw.number in skipped
        )
        count = f"{len(skipped):,} of the first {max(drawn):,} posts drawn"
        for post, number in blank:
            raise InputError(
                f"{post.table.path} has no label for the post whose sample_number is {number}; "
                f"{count} have none, and skipping posts biases the shares, so fill the gaps, with "
                "`unclear` if no class fits"
            )
        raise InputError(
            f"no sheet has {count}, such as the one whose sample_number is {min(skipped)}, and "
            "skipping posts biases the shares; give every coder's sheets, with all their rows"
        )


def _refuse_sorted_labels(sheets: LabelledData, rows: Sequence[SampledRow]) -> None:
    """In the order of a random draw, each label does not stand in one block."""
    in_order = collections.defaultdict[int, dict[int, tuple[str, ...]]](dict)
    for example, (_, draw) in zip(sheets.examples, rows, strict=True):
        if draw:
            in_order[example.id.table][draw.number] = tuple(map(fold_label, example.labels))
    for table, by_number in in_order.items():
        labels = [by_number[number] for number in sorted(by_number)]
        blocks = [len([*block]) for _, block in itertools.groupby(labels)]
        orders = math.lgamma(len(labels) + 1) - sum(math.lgamma(size + 1) for size in blocks)
        if len(blocks) == len(set(labels)) and math.lgamma(len(blocks) + 1) - orders < _NEVER:
            raise InputError(
                f"{sheets.tables[table].path} has its labels in order, so that column was sorted "
                "without the others; go back to a copy from before, and sort only whole rows"
            )


def _is_invisible(text: str) -> bool:
    """Such a post is drawn like any other, but there is nothing in it to label."""
    return bool(text.strip()) and not normalize(text)


def _votes_of(example: Example, multi_label: bool) -> tuple[Vote, ...]:
    if example.votes and not example.is_corrected:
        return tuple(sorted(folded_votes(example, multi_label), key=sorted))
    if example.rating is not None:
        return (frozenset([str(example.rating)]),)
    return (frozenset(map(fold_label, example.labels)),)


def _gathered(judgements: collections.Counter[_Judgement]) -> tuple[dict[int, list[Vote]], int]:
    """Each post's votes, and the number of those that a correction in another row overrules."""
    corrected = {each.position for each in judgements if each.is_correction}
    votes, overruled = collections.defaultdict[int, list[Vote]](list), 0
    for position, cast, is_correction, _ in judgements.elements():
        if is_correction or position not in corrected:
            votes[position] += cast
        else:
            overruled += len(cast)
    return dict(sorted(votes.items())), overruled
