"""The two steps of `prepare` that work on one chunk of posts, and so run on every core."""

import collections
import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.parquet

from ..posts import NO_LABEL
from ..text.by_word import encode_by_word
from ..text.normalize import normalize
from ..text.tokenizer import Tokenizer
from . import store
from .sets import SPLITS, Candidate, Set, members, sort_post, split_hash, text_hash

_STAGED = pyarrow.schema(
    {
        "text": pyarrow.string(),
        "bare": pyarrow.string(),
        "words": pyarrow.int32(),
        "sets": pyarrow.int32(),
        "surrogate_set": pyarrow.int32(),
        "label": pyarrow.string(),
        "unlabelled": pyarrow.string(),
        "chunk": pyarrow.int32(),
        "row": pyarrow.int32(),
        "digest": pyarrow.int64(),
    }
)


class Shard(NamedTuple):
    path: Path
    digest: str
    truncated: int
    sizes: collections.Counter[tuple[str, str]]  # by set and split


def stage_chunk(texts: Sequence[str], chunk: int, path: Path, min_words: int) -> int:
    """Normalises and sorts raw posts into a Parquet file, and counts those long enough to keep."""
    posts = (sort_post(normalize(text)) for text in texts)
    rows = [
        {**post._asdict(), "chunk": chunk, "row": row, "digest": text_hash(post.text)}
        for row, post in enumerate(post for post in posts if post.words >= min_words)
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, _STAGED), path)
    return len(rows)


def encode_chunk(
    path: Path, duplicates: set[int], label_ids: dict[str, int], tokenizer: Tokenizer, length: int
) -> Shard:
    """Tokenises a staged chunk, less its duplicates, into a shard beside it."""
    staged = pyarrow.parquet.read_table(path, columns=list(Candidate._fields)).to_pylist()
    entries = [
        entry
        for row, fields in enumerate(staged)
        if row not in duplicates
        for entry in _entries(Candidate(**fields), label_ids)
    ]
    texts, sets, labels, hashes = zip(*entries, strict=True)
    posts, truncated = encode_by_word(tokenizer, texts, length)
    fields = {**vars(posts), "sets": sets, "labels": labels, "hashes": hashes}
    block = {name: np.asarray(fields[name], dtype) for name, dtype in store.FEATURES.items()}
    shard = path.with_suffix(".shard")
    store.write_shard(shard, block)

    sizes = collections.Counter(
        {
            (str(which.name), split): int(
                members(block["sets"], block["hashes"], which, split).sum()
            )
            for which, split in itertools.product(Set, SPLITS)
        }
    )
    digest = hashlib.sha256(b"".join(array.tobytes() for array in block.values())).hexdigest()
    return Shard(shard, digest, int(truncated[block["sets"] & Set.naive != 0].sum()), sizes)


def _entries(post: Candidate, label_ids: dict[str, int]) -> list[tuple[str, int, int, int]]:
    """The text, sets, label and hash of each form of a post. Equal forms are stored once."""
    forms = collections.Counter({post.text: post.sets})
    forms[post.bare] += Set.naive_remove.value
    label = label_ids.get(post.label or "", NO_LABEL)
    if label != NO_LABEL and post.unlabelled is not None:
        forms[post.unlabelled] += post.surrogate_set
    hashed = split_hash(post.bare)
    return [
        (text, sets, label if sets & post.surrogate_set else NO_LABEL, hashed)
        for text, sets in forms.items()
    ]
