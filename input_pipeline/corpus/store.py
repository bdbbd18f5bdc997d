"""A corpus on disk: a TFDS dataset whose records are blocks of posts, and its manifest."""

import dataclasses
import importlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...errors import InputError
from ..storage.manifests import read_manifest, write_manifest
from ..storage.paths import PathLike, local_file, size_of

FORMAT_VERSION = 1
MANIFEST = "corpus.json"
_DATASET, _SPLIT = "corpus", "posts"

Block = dict[str, np.ndarray]
FEATURES = {
    # A value a token:
    "tokens": np.int32,
    "kinds": np.uint8,
    "cues": np.uint8,
    # A value a post:
    "lengths": np.int32,
    "longest_cues": np.int32,
    "sets": np.uint16,
    "hashes": np.int64,
    # `MAX_CLOSING` values a post, numbered as in `pooled`:
    "labels": np.int32,
}


@dataclasses.dataclass(frozen=True)
class Manifest:
    fingerprint: str
    tokenizer: str
    tokenizer_fingerprint: str
    emoji_table: str
    max_length: int
    min_label_count: int
    kept: int
    truncated: int
    dropped: dict[str, int]  # by reason
    sizes: dict[str, dict[str, int]]  # by set, then split
    labels: dict[str, list[str]]  # of hashtag_pred and emoji_pred, most used first
    top_label_counts: dict[str, int]  # by surrogate set, before rare labels went
    near_copies: bool = False  # whether its `hashes` are those of the near-copy key

    @classmethod
    def read(cls, folder: PathLike) -> Self:
        if not (folder / MANIFEST).exists():
            raise InputError(f"{folder} is not a corpus; make or finish one with `pragmax prepare`")
        return read_manifest(folder / MANIFEST, FORMAT_VERSION, cls)

    def write(self, folder: PathLike) -> None:
        write_manifest(folder / MANIFEST, FORMAT_VERSION, self)

    def labels_of(self, name: str) -> list[str]:
        """None for a corpus that is only masked."""
        return self.labels.get(name, pooled(self.labels) if name.endswith("_pred") else [])

    def why_empty(self, name: str) -> str | None:
        """Why a set has nothing to train on, or None if it has."""
        if self.sizes[name]["train"]:
            return None
        if any(self.sizes[name].values()):
            return "its few posts were all held out; add more posts"
        is_pooled = name.endswith("_pred") and name not in self.labels
        counts = self.top_label_counts
        if most := max(counts.values()) if is_pooled else counts.get(name):
            return (
                f"its most used label closes {most:,} posts, and a label needs "
                f"{self.min_label_count:,}; add posts, or prepare with a lower --min-label-count"
            )
        if is_pooled:
            return "it takes its labels from hashtag_pred and emoji_pred; fill one of those"
        kind, _, place = name.partition("_")
        cue, other = ("a hashtag", "emoji") if kind == "hashtag" else ("an emoji", "hashtag")
        verb = "has" if place == "any" else "ends with"
        return f"no kept post {verb} {cue} and has no {other}; add such posts"


def pooled(labels: dict[str, list[str]]) -> list[str]:
    return [*labels["hashtag_pred"], *labels["emoji_pred"]]


def write_shard(path: Path, block: Block) -> None:
    writer = _records().ArrayRecordWriter(str(path), "group_size:1")
    try:
        writer.write(_features().serialize_example(block))
        writer.close()
    except RuntimeError as error:  # as it reports a full disk
        raise OSError(f"cannot write {path}: {error}") from error


def publish(shards: Sequence[PathLike], folder: PathLike) -> None:
    """Moves shards of one block each into `folder`, as a TFDS dataset. It can be done again."""
    tfds = _tfds()
    template = tfds.core.ShardedFileTemplate(
        data_dir=folder, dataset_name=_DATASET, split=_SPLIT, filetype_suffix="array_record"
    )
    paths = [folder / path.name for path in template.sharded_filepaths(len(shards))]
    for shard, path in zip(shards, paths, strict=True):
        if shard.exists():
            shard.replace(path)
    split = tfds.core.SplitInfo(
        name=_SPLIT,
        shard_lengths=[1] * len(shards),
        num_bytes=sum(map(size_of, paths)),
        filename_template=template,
    )
    tfds.folder_dataset.write_metadata(
        data_dir=folder,
        features=_features(),
        split_infos=[split],
        version=f"{FORMAT_VERSION}.0.0",
        check_data=False,
        description="Tokenised posts in blocks, prepared by pragmax.",
    )


def read_blocks(folder: PathLike) -> Iterator[Block]:
    """A shard at a time: TFDS's own reader would keep thousands of files open."""
    try:
        about = _tfds().builder_from_directory(folder).info
        for shard in about.splits[_SPLIT].filenames:
            with local_file(folder / shard) as file:
                reader = _records().ArrayRecordReader(str(file))
                (record,) = reader.read_all()
                reader.close()
            yield about.features.deserialize_example_np(record)
    except Exception as error:  # TFDS and ArrayRecord raise half a dozen kinds
        raise InputError(
            f"the corpus {folder} is damaged ({type(error).__name__}); copy or prepare it again"
        ) from error


def _records() -> Any:
    return importlib.import_module("array_record.python.array_record_module")  # has no types


def _features() -> Any:
    features = _tfds().features
    return features.FeaturesDict(
        {
            name: features.Tensor(shape=(None,), dtype=dtype, encoding=features.Encoding.BYTES)
            for name, dtype in FEATURES.items()
        }
    )


def _tfds() -> Any:
    os.environ.setdefault("NO_GCE_CHECK", "true")  # or TFDS asks a cloud's metadata server
    import tensorflow_datasets

    return tensorflow_datasets
