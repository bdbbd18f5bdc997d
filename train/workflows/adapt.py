"""Learns from the cues in a user's own unlabelled posts, before a classifier is trained."""

import contextlib
import logging
import re
from collections.abc import Iterator

from ...configs.loader import load_settings
from ...configs.options import ADAPT_MINUTES, FinetuneOptions
from ...errors import InputError
from ...input_pipeline.corpus.cache import remove_corpus
from ...input_pipeline.corpus.prepare import PrepareOptions, prepare
from ...input_pipeline.corpus.store import MANIFEST, Manifest
from ...input_pipeline.labelled.examples import LabelledData
from ...input_pipeline.sampler import sample
from ...input_pipeline.storage.paths import PathLike, children, modified, size_of
from ...input_pipeline.tables.raw_posts import ANY_LANGUAGE, open_tables
from ...input_pipeline.tables.rows import ReadOptions
from ..config import TrainConfig
from ..datasets import open_dataset
from ..flops import TRAINING_PASSES, flops_per_post
from ..model_io.folder import ModelFolder
from ..run.workdir import RunResults, drop_checkpoints, recorded_settings
from ..stages import run_stages
from .time_estimate import flops_per_second

log = logging.getLogger(__name__)

_BATCH, _RATE = 64, 1e-4  # as in the comparison of recipes in docs/results.md
_MAX_EPOCHS, _DEV_POSTS = 3, 100
_MIN_LABEL_COUNT = 20
_MIN_POSTS = 1000  # in a set, below which a wider one is taken
_FLOPS_PER_MINUTE = 60 * 100e9  # of two ordinary cores. A clock would give each run other steps.


class Adapting:
    """Making one checks the files of posts."""

    def __init__(self, options: FinetuneOptions, labelled: LabelledData) -> None:
        self._options, self._labelled = options, labelled
        self._flops = (options.adapt_minutes or ADAPT_MINUTES) * _FLOPS_PER_MINUTE
        self._read_options = ReadOptions(
            options.adapt_text_column, options.adapt_encoding, options.adapt_sheet
        )
        with _own_flags():
            tables = open_tables(options.adapt, self._read_options)
        guessed = (
            table.read_options.encoding or "utf" for table in tables if not options.adapt_encoding
        )
        if options.encoding and any(not encoding.lower().startswith("utf") for encoding in guessed):
            self._read_options = self._read_options._replace(encoding=options.encoding)
        self.inputs: list[object] = [
            (table.path.name, size_of(table.path), modified(table.path), table.text_column)
            for table in tables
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
        return self._flops / flops_per_second(precision)

    def run(self, base_model: ModelFolder, folder: PathLike, like: TrainConfig) -> ModelFolder:
        corpus = folder / "corpus"
        workdir = next((child for child in children(folder) if RunResults.read(child)), None)
        workdir = workdir or self._train(base_model, corpus, like)
        drop_checkpoints(workdir)
        remove_corpus(corpus)  # the posts can be read back from its tokens
        return ModelFolder.open(str(workdir))

    def _train(self, base_model: ModelFolder, corpus: PathLike, like: TrainConfig) -> PathLike:
        if not (corpus / MANIFEST).exists():
            self._prepare(base_model, corpus)
        config = _config(Manifest.read(corpus))
        workdir = corpus.parent / config.partition(":")[0]
        keys = {"init_from": base_model.name, "data.path": str(corpus), "eval_posts": _DEV_POSTS}
        keys |= {"batch_size": _BATCH, "learning_rate": _RATE}
        if config.startswith("joint") and like.pooling not in (None, "mask"):
            keys["pooling"] = like.pooling
        settings = load_settings(config, keys | {"seed": like.seed, "precision": like.precision})
        steps = recorded_settings(workdir).get("steps") or _steps(settings, base_model, self._flops)
        run_stages({"": settings | {"steps": steps}}, workdir)
        return workdir

    def _prepare(self, base_model: ModelFolder, corpus: PathLike) -> None:
        """Without the labelled rows, whose cues could be their labels."""
        options, min_words = self._options, self._options.adapt_min_words
        given = PrepareOptions(
            base_model.name,
            *self._read_options[:3],
            language=options.adapt_language or ANY_LANGUAGE,
            min_words=PrepareOptions.min_words if min_words is None else min_words,
            min_label_count=_MIN_LABEL_COUNT,
            max_length=min(PrepareOptions.max_length, base_model.config.max_length),
        )
        with _own_flags():
            made = prepare(
                options.adapt, corpus, base_model.tokenizer, given, self._labelled.hashes.tolist()
            )
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in made.dropped.items())
        log.info(
            "adapting to %s posts; dropped: %s",
            f"{made.kept:,}",
            _with_adapt_flags(dropped) or "none",
        )


@contextlib.contextmanager
def _own_flags() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_with_adapt_flags(str(error))) from error


def _with_adapt_flags(message: str) -> str:
    """The readers name the flags of `prepare`, which here begin with `--adapt-`."""
    return re.sub("--(?=text-column|encoding|sheet|language|min-words)", "--adapt-", message)


def _config(manifest: Manifest) -> str:
    """The joint loss, which did best on dev, or masking alone if too few posts end in a cue."""

    def size(name: str) -> int:
        return manifest.sizes[name]["train"]

    learnable = [name for name, labels in manifest.labels.items() if len(labels) > 1]
    if learnable and size(labelled := max(learnable, key=size)) >= _MIN_POSTS:
        return f"joint:{labelled.removesuffix('_pred')}"
    log.warning("too few of the posts end in a common hashtag or emoji; they are only masked")
    masked = max(("emoji_any", "hashtag_any"), key=size)
    return f"pm:{masked if size(masked) >= _MIN_POSTS else 'naive'}"


def _steps(settings: dict[str, object], base_model: ModelFolder, flops: float) -> int:
    """Both losses spend far more on masked tokens than on labels."""
    dataset = open_dataset(
        TrainConfig.from_settings(settings), base_model.config, base_model.tokenizer
    )
    lengths = dataset.train.lengths[sample(len(dataset.train), 10_000, seed=0)]
    flops_each = TRAINING_PASSES * flops_per_post(base_model.config, lengths, labels=0)
    return max(1, round(min(flops / flops_each, _MAX_EPOCHS * len(dataset.train)) / _BATCH))
