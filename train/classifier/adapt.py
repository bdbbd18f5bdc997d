"""Learns from the cues in a user's own unlabelled posts, inside a time budget."""

import logging
import time
from collections.abc import Sequence

from ...configs.loader import load_stages
from ...input_pipeline.corpus.prepare import Options, prepare
from ...input_pipeline.corpus.store import MANIFEST, Manifest
from ...input_pipeline.files.places import Place
from ...input_pipeline.order import sample
from ...input_pipeline.tables.raw_posts import ANY_LANGUAGE
from ...input_pipeline.tables.rows import Reading
from ..recipe import Recipe
from ..saved.model_folder import ModelFolder
from ..saved.workdir import drop_checkpoints, recorded_settings
from ..stages import open_dataset, run_stages
from .effort import START_SECONDS, seconds_a_post

log = logging.getLogger(__name__)

_BATCH, _RATE = 64, 1e-4  # as in the comparison of recipes in docs/benchmark.md
_MOST_EPOCHS, _DEV_POSTS = 3, 100
_MIN_LABEL_COUNT = 20
_FEWEST_POSTS = 1000  # in a set, below which a wider one is taken


def adapt(
    origin: ModelFolder,
    posts: Sequence[str],
    reading: Reading,
    folder: Place,
    minutes: float,
    like: Recipe,
) -> ModelFolder:
    """Training gets the time that preparing leaves. A resumed run keeps its length."""
    deadline, corpus = time.monotonic() + 60 * minutes, folder / "corpus"
    if not (corpus / MANIFEST).exists():
        length = min(64, origin.config.max_length)
        options = Options(
            origin.name,
            text_column=reading.text_column,
            encoding=reading.encoding,
            sheet=reading.sheet,
            language=ANY_LANGUAGE,
            min_label_count=_MIN_LABEL_COUNT,
            max_length=length,
        )
        made = prepare(posts, corpus, options)
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in made.dropped.items())
        log.info("adapting to %s posts; dropped: %s", f"{made.kept:,}", dropped or "none")
    config = _config(Manifest.read(corpus))
    workdir = folder / config.partition(":")[0]
    keys = {"init_from": origin.name, "data.path": str(corpus), "eval_posts": _DEV_POSTS}
    keys |= {"batch_size": _BATCH, "learning_rate": _RATE}
    settings = load_stages(config, keys | {"seed": like.seed, "precision": like.precision})[""]
    seconds = deadline - time.monotonic()
    steps = recorded_settings(workdir).get("steps") or _steps(settings, origin, seconds)
    if not steps:
        log.warning("no time is left for %s; raise --adapt-minutes to run it", config)
        return origin
    run_stages({"": settings | {"steps": steps}}, workdir)
    drop_checkpoints(workdir)
    return ModelFolder.open(str(workdir))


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


def _steps(settings: dict[str, object], origin: ModelFolder, seconds: float) -> int:
    """Both losses spend far more on masked tokens than on labels."""
    recipe = Recipe.from_settings(settings)
    dataset = open_dataset(recipe, origin.config, origin.tokenizer)
    lengths = dataset.train.lengths[sample(len(dataset.train), 10_000, seed=0)]
    a_post = seconds_a_post(origin.config, lengths, 0, recipe.precision, _BATCH)
    posts = min((seconds - 2 * START_SECONDS) / a_post, _MOST_EPOCHS * len(dataset.train))
    return max(0, round(posts / _BATCH))
