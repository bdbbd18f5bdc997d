"""What a file from `predict` says of the model that wrote it."""

import re
from typing import TYPE_CHECKING

import numpy as np

from ...input_pipeline.storage.paths import short_name
from ...input_pipeline.tables.rows import fold_header
from ...input_pipeline.tables.table import Table
from ...input_pipeline.text.near_copies import Hashes

if TYPE_CHECKING:
    from ..inference.predictor import Predictor

PROVENANCE_COLUMNS = PREDICTED_BY, IN_TRAINING = "predicted_by", "in_training"
YES, NO = "yes", "no"
_DIGITS = 12  # of a fingerprint


class Provenance:
    def __init__(self, predictor: "Predictor", seen: Hashes | None = None) -> None:
        """`seen` is sorted, and takes the place of the model's own record."""
        from ..model_io.seen_rows import knows_its_rows  # it needs JAX

        self._predictor, self.name = predictor, short_name(predictor.folder.name)
        self._seen = predictor.folder.seen.all if seen is None else seen
        self._knows_all = knows_its_rows(predictor.folder)

    @property
    def signature(self) -> str:
        return f"{self.name} ({self._predictor.fingerprint[:_DIGITS]})"

    def wrote(self, cell: str) -> bool:
        """Under any name, since a folder can be renamed."""
        return self._predictor.fingerprint[:_DIGITS] in cell.casefold()

    def in_training(self, hashes: Hashes) -> list[bool | None]:
        """None where the model's record is not whole, and cannot rule a post out."""
        otherwise = False if self._knows_all else None
        if not len(self._seen):
            return [otherwise] * len(hashes)
        nearest = self._seen[np.searchsorted(self._seen, hashes).clip(max=len(self._seen) - 1)]
        return [is_seen or otherwise for is_seen in (nearest == hashes).tolist()]

    def cells(self, hashes: Hashes) -> list[tuple[str, str | None]]:
        signature, words = self.signature, {True: YES, False: NO, None: None}
        return [(signature, words[learned]) for learned in self.in_training(hashes)]


def newest_column(table: Table, name: str) -> str | None:
    """A table that went through `predict` twice has the second model's columns numbered."""
    matching = (
        c for c in reversed(table.columns) if re.fullmatch(rf"{name}(_\(\d+\))?", fold_header(c))
    )
    return next(matching, None)
