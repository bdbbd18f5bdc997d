"""A vector for each paragraph or sentence: from a sentence encoder, or from the user's table."""

import functools
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from sklearn.preprocessing import normalize as to_unit_length

from .....errors import InputError
from .....input_pipeline.labelled.examples import Example
from .....input_pipeline.storage.manifests import fingerprint_of
from .....input_pipeline.storage.paths import PathLike, short_name
from .....input_pipeline.tables.writer import write_table
from .....input_pipeline.tasks.pcl import PCL, read_pcl, read_unlabelled
from .....input_pipeline.text.sentences import sentences
from .....input_pipeline.text.text_vectors import read_text_vectors
from .....train.inference.batch_inference import BatchInference
from .....train.model_io.folder import ModelFolder
from ..systems import ENCODERS, MINILM

_WANTED = "texts_to_encode.jsonl"


class Vectors:
    def __init__(
        self, data: PathLike, out: PathLike, table: PathLike | None, init: str | None
    ) -> None:
        self._data, self._out, self._table = data, out, table
        self.source = str(table or init or ENCODERS[MINILM])
        named = short_name(self.source).rpartition("/")[2].lower().partition(".")[0]
        self._name = re.sub(r"[^a-z0-9]+", "_", named) if table or init else MINILM
        self._known: dict[str, np.ndarray] = {}

    def in_name(self, name: str) -> str:
        """A system's or a member's name, with the vectors that it really uses."""
        if MINILM in name and self._name in ("word", "char", "composite", "c"):
            return name.replace(MINILM, f"{self._name}_vectors")  # or it would be another's name
        return name.replace(MINILM, self._name)

    def check(self) -> None:
        if self._table:
            self._known = read_text_vectors(self._table)

    @functools.cached_property
    def fingerprint(self) -> str:
        if self._table:
            return fingerprint_of(
                [(text, vector.tobytes().hex()) for text, vector in self._known.items()]
            )
        return ModelFolder.open(self.source).fingerprint()

    @functools.cached_property
    def paragraphs(self) -> list[str]:
        rows = *read_pcl(self._data, PCL, "official").examples, *(read_unlabelled(self._data) or ())
        return sorted({row.text for row in rows} - {""})

    @property
    def sentences(self) -> list[str]:
        return sorted(
            {sentence for paragraph in self.paragraphs for sentence in sentences(paragraph)}
        )

    def require(self, texts: Sequence[str]) -> None:
        if not self._table:
            ModelFolder.open(self.source)
        elif missing := [text for text in texts if text not in self._known]:
            wanted = sorted({*self.paragraphs, *self.sentences})
            write_table(self._out / _WANTED, {"text": {str}}, ({"text": text} for text in wanted))
            raise InputError(
                f"{self._table} lacks {len(missing):,} texts, such as {missing[0][:40]!r}; "
                f"give it a vector for each line of {self._out / _WANTED}"
            )

    def of(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        """At unit length. An empty text has zeros."""
        if new := sorted(set(texts) - self._known.keys() - {""}):
            runner = BatchInference(ModelFolder.open(self.source).with_pooling("mean"), head=False)
            self._known |= zip(
                new, runner.on_examples([Example(text, ()) for text in new]), strict=True
            )
        blank = np.zeros_like(next(iter(self._known.values())))
        return np.asarray(to_unit_length([self._known[text] if text else blank for text in texts]))
