"""Raw posts to every corpus and surrogate set, a chunk at a time."""

import collections
import contextlib
import dataclasses
import hashlib
import itertools
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
from tqdm import tqdm

from ...errors import InputError
from ..files.model_names import find_model, short_name
from ..files.outputs import new_folder
from ..files.raw_posts import open_tables, read_posts
from ..files.tables import Table
from ..text.cues import EMOJI_TABLE
from ..text.tokenizer import Tokenizer
from . import store
from .census import Census
from .chunks import Shard, encode_chunk, stage_chunk
from .sets import SPLITS, SURROGATE_SETS, Set

CHUNK_POSTS = 16_384
_CHUNK_CHARACTERS = 4_000_000
_WORTH_WORKERS = 1_000_000  # bytes of input


@dataclasses.dataclass(frozen=True)
class Options:
    tokenizer: str
    text_column: str | None = None
    language: str = "en"
    min_words: int = 5
    min_label_count: int = 200
    max_length: int = 64
    workers: int | None = None  # every core


def prepare(patterns: Sequence[str], out: Path, options: Options) -> store.Manifest:
    tables = open_tables(patterns, options.text_column)
    with new_folder(out) as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
        tokenizer = Tokenizer.load(find_model(options.tokenizer, weights=False))
        small = sum(table.path.stat().st_size for table in tables) < _WORTH_WORKERS
        workers = options.workers or (1 if small else -1)
        parallel: Any = joblib.Parallel(workers, return_as="generator", batch_size=1)  # pyright: ignore[reportArgumentType]
        dropped: collections.Counter[str] = collections.Counter()
        staged = _stage(tables, Path(scratch), options, parallel, dropped)
        with contextlib.closing(Census(list(staged), Path(scratch))) as census:
            counts = {
                str(which.name): census.label_counts(which, options.min_label_count)
                for which in SURROGATE_SETS
            }
            labels = {
                name: [label for label, uses in pairs if uses >= options.min_label_count]
                for name, pairs in counts.items()
            }
            shards = _encode(staged, census, labels, tokenizer, options.max_length, parallel)
        store.publish([shard.path for shard in shards], folder)

        sizes = sum((shard.sizes for shard in shards), collections.Counter())
        kept = sum(sizes["naive", split] for split in SPLITS)
        dropped["duplicate"] = sum(staged.values()) - kept
        content = json.dumps([[shard.digest for shard in shards], labels])
        manifest = store.Manifest(
            fingerprint=hashlib.sha256(content.encode()).hexdigest()[:24],
            tokenizer=short_name(options.tokenizer),
            tokenizer_fingerprint=tokenizer.fingerprint,
            emoji_table=EMOJI_TABLE,
            max_length=options.max_length,
            min_label_count=options.min_label_count,
            kept=kept,
            truncated=sum(shard.truncated for shard in shards),
            dropped=dict((+dropped).most_common()),
            sizes={
                name: {split: sizes[name, split] for split in SPLITS} for name in Set.__members__
            },
            labels=labels,
            top_label_counts={name: pairs[0][1] if pairs else 0 for name, pairs in counts.items()},
        )
        manifest.write(folder)
    return manifest


def _stage(
    tables: Sequence[Table],
    scratch: Path,
    options: Options,
    parallel: Any,
    dropped: collections.Counter[str],
) -> dict[Path, int]:
    """The staged chunks in order, with the number of posts in each."""
    paths: list[Path] = []

    def tasks(progress: tqdm) -> Iterator[Any]:
        for chunk, texts in enumerate(_chunks(read_posts(tables, options.language, dropped))):
            paths.append(scratch / f"{chunk}.parquet")
            dropped[too_short] += len(texts)
            progress.update(len(texts))
            yield joblib.delayed(stage_chunk)(texts, chunk, paths[-1], options.min_words)

    too_short = f"under {options.min_words} words (see --min-words)"
    with tqdm(desc="cleaning", unit=" posts", disable=None, leave=False) as progress:
        sizes = list(parallel(tasks(progress)))
    dropped[too_short] -= sum(sizes)
    if not any(sizes):
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in (+dropped).most_common())
        raise InputError(f"every post was dropped: {reasons}")
    return dict(zip(paths, sizes, strict=True))


def _chunks(texts: Iterator[str]) -> Iterator[list[str]]:
    chunk, characters = [], 0
    for text in texts:
        chunk.append(text)
        characters += len(text)
        if len(chunk) == CHUNK_POSTS or characters >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def _encode(
    staged: dict[Path, int],
    census: Census,
    labels: dict[str, list[str]],
    tokenizer: Tokenizer,
    max_length: int,
    parallel: Any,
) -> list[Shard]:
    numbered = itertools.chain.from_iterable(map(enumerate, labels.values()))
    label_ids = {label: number for number, label in numbered}
    tasks = (
        joblib.delayed(encode_chunk)(path, duplicates, label_ids, tokenizer, max_length)
        for chunk, (path, size) in enumerate(staged.items())
        if len(duplicates := census.duplicates(chunk)) < size
    )
    return list(tqdm(parallel(tasks), "tokenising", len(staged), disable=None, leave=False))
