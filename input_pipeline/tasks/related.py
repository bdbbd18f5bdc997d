"""The texts of metaphor and condescension on which RoBERTa becomes tRoBERTa."""

import itertools
import logging

import numpy as np

from ...errors import InputError
from ..files.places import Place, children
from ..tables.rows import Reading
from ..tables.table import Table, suffix_of
from .pcl import FOLDER

log = logging.getLogger(__name__)

# Each folder's column, and its encoding where that is not UTF-8.
_RELATED = {
    "metaphor_mohx": Reading("sentence"),
    "metaphor_trofi": Reading("sentence"),
    "metaphor_vua": Reading("sentence", "latin-1"),
    "talkdown": Reading("quotedpost"),
}
_RELATED_TEXTS = 7000


def related_texts(data: Place) -> list[str]:
    """About 7,000 texts, as evenly from each set as they allow."""
    root = data if (data / FOLDER).exists() else data.resolve().parent
    draw, sets = np.random.default_rng(0), []
    for name, reading in _RELATED.items():
        paths = (it for it in children(root / name) if suffix_of(it) in (".csv", ".jsonl"))
        tables = [Table.open(path, reading) for path in sorted(paths, key=str)]
        texts = sorted(
            {row.text(it.text_column).strip() for it in tables for row in it.rows()} - {""}
        )
        log.info("%s: %s texts", root / name, f"{len(texts):,}")
        sets.append([texts[number] for number in draw.permutation(len(texts))])
    if not any(sets):
        raise InputError(f"{root} has none of {', '.join(_RELATED)}; add one of those folders")
    in_turns = itertools.chain.from_iterable(itertools.zip_longest(*sets))
    return list(itertools.islice(filter(None, in_turns), _RELATED_TEXTS))
