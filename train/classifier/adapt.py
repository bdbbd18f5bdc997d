"""Learns from the cues in a user's own unlabelled posts, before a classifier is trained."""

import contextlib
import logging
import re
from collections.abc import Iterator

from ...configs.loader import load_stages
from ...errors import InputError
from ...input_pipeline.corpus.cache import remove_corpus
from ...input_pipeline.corpus.prepare import Options as CorpusOptions
from ...input_pipeline.corpus.prepare import prepare
from ...input_pipeline.corpus.store import MANIFEST, Manifest
from ...input_pipeline.files.places import Place, children, modified, size_of
from ...input_pipeline.labelled.examples import Labelled
from ...input_pipeline.order import sample
from ...input_pipeline.tables.raw_posts import ANY_LANGUAGE, open_tables
from ...input_pipeline.tables.rows import Reading
from ..flops import TRAINING_PASSES, flops_per_post
from ..recipe import Recipe
from ..saved.model_folder import ModelFolder
from ..saved.workdir import Results, drop_checkpoints, recorded_settings
from ..stages import open_dataset, run_stages
from .effort import flops_a_second
from .options import ADAPT_MINUTES, Options

log = logging.getLogger(__name__)

_BATCH, _RATE = 64, 1e-4  # as in the comparison of recipes in docs/benchmark.md
_MOST_EPOCHS, _DEV_POSTS = 3, 100
_MIN_LABEL_COUNT = 20
_FEWEST_POSTS = 1000  # in a set, below which a wider one is taken
_FLOPS_A_MINUTE = 60 * 100e9  # of two ordinary cores. A clock would give each run other steps.


class Adapting:
    """Making one checks the files of posts."""

    def __init__(self, options: Options, labelled: Labelled) -> None:
        self._options, self._labelled = options, labelled
        self._flops = (options.adapt_minutes or ADAPT_MINUTES) * _FLOPS_A_MINUTE
        self._reading = Reading(
            options.adapt_text_column, options.adapt_encoding, options.adapt_sheet
        )
        with _own_flags():
            tables = open_tables(options.adapt, self._reading)
        guessed = (it.reading.encoding or "utf" for it in tables if not options.adapt_encoding)
        if options.encoding and any(not it.lower().startswith("utf") for it in guessed):
            self._reading = self._reading._replace(encoding=options.encoding)
        self.inputs: list[object] = [
            (it.path.name, size_of(it.path), modified(it.path), it.text_column) for it in tables
        ]
        choices = (
            options.adapt_encoding,
            options.adapt_sheet,
            options.adapt_language,
            options.adapt_min_words,
        )
        if any(choice is not None for choice in choices):
            self.inputs.append(choices)

    def estimated_seconds(self, precision: str) -> float:
        """At most, as the posts may run out first."""
        return self._flops / flops_a_second(precision)

    def run(self, origin: ModelFolder, folder: Place, like: Recipe) -> ModelFolder:
        corpus = folder / "corpus"
        workdir = next((it for it in children(folder) if Results.read(it)), None)
        workdir = workdir or self._train(origin, corpus, like)
        drop_checkpoints(workdir)
        remove_corpus(corpus)  # the posts can be read back from its tokens
        return ModelFolder.open(str(workdir))

    def _train(self, origin: ModelFolder, corpus: Place, like: Recipe) -> Place:
        if not (corpus / MANIFEST).exists():
            self._prepare(origin, corpus)
        config = _config(Manifest.read(corpus))
        workdir = corpus.parent / config.partition(":")[0]
        keys = {"init_from": origin.name, "data.path": str(corpus), "eval_posts": _DEV_POSTS}
        keys |= {"batch_size": _BATCH, "learning_rate": _RATE}
        settings = load_stages(config, keys | {"seed": like.seed, "precision": like.precision})[""]
        steps = recorded_settings(workdir).get("steps") or _steps(settings, origin, self._flops)
        run_stages({"": settings | {"steps": steps}}, workdir)
        return workdir

    def _prepare(self, origin: ModelFolder, corpus: Place) -> None:
        """Without the labelled rows, whose cues could be their labels."""
        options, min_words = self._options, self._options.adapt_min_words
        given = CorpusOptions(
            origin.name,
            *self._reading[:3],
            language=options.adapt_language or ANY_LANGUAGE,
            min_words=CorpusOptions.min_words if min_words is None else min_words,
            min_label_count=_MIN_LABEL_COUNT,
            max_length=min(CorpusOptions.max_length, origin.config.max_length),
        )
        with _own_flags():
            made = prepare(options.adapt, corpus, given, self._labelled.hashes.tolist())
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in made.dropped.items())
        log.info("adapting to %s posts; dropped: %s", f"{made.kept:,}", _respelt(dropped) or "none")


@contextlib.contextmanager
def _own_flags() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_respelt(str(error))) from error


def _respelt(message: str) -> str:
    """The readers name the flags of `prepare`, which here begin with `--adapt-`."""
    return re.sub("--(?=text-column|encoding|sheet|language|min-words)", "--adapt-", message)


def _config(manifest: Manifest) -> str:
    """The joint loss, which did best on dev, or masking alone if too few posts end in a cue."""

    def size(name: str) -> int:
        return manifest.sizes[name]["train"]

    learnable = [name for name, labels in manifest.labels.items() if len(labels) > 1]
    if learnable and size(labelled := max(learnable, key=size)) >= _FEWEST_POSTS:
        return f"joint:{labelled.removesuffix('_pred')}"
    log.warning("too few of the posts end in a common hashtag or emoji; they are only masked")
    masked = max(("emoji_any", "hashtag_any"), key=size)
    return f"pm:{masked if size(masked) >= _FEWEST_POSTS else 'naive'}"


def _steps(settings: dict[str, object], origin: ModelFolder, flops: float) -> int:
    """Both losses spend far more on masked tokens than on labels."""
    dataset = open_dataset(Recipe.from_settings(settings), origin.config, origin.tokenizer)
    lengths = dataset.train.lengths[sample(len(dataset.train), 10_000, seed=0)]
    a_post = TRAINING_PASSES * flops_per_post(origin.config, lengths, labels=0)
    return max(1, round(min(flops / a_post, _MOST_EPOCHS * len(dataset.train)) / _BATCH))
