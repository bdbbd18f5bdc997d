"""Opens a method of augmentation by its name, and runs it over any number of texts."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from tqdm import tqdm

from ....input_pipeline.storage.paths import PathLike
from ...model_io.folder import ModelFolder
from .back_translation import TRANSLATORS, BackTranslation
from .contextual import Contextual
from .eda import Eda, in_wordnet, nearest_in

_Method = Callable[[Sequence[str], np.random.Generator], list[str]]
_AT_ONCE = 1024


@dataclasses.dataclass(frozen=True)
class Augmentation:
    method: str  # contextual, eda or back-translation
    init: str
    rate: float = 0.1
    wordnet: PathLike | None = None
    translators: Sequence[str] | None = None
    prompts: Sequence[str] | None = None

    def copies(self, texts: Sequence[str], count: int, seed: int) -> list[list[str]]:
        """For each normalised text, up to `count` others. One that is not new is left out."""
        method, rng, made = self._open(), np.random.default_rng(seed), []
        repeated = [text for text in texts for _ in range(count)]
        for start in tqdm(range(0, len(repeated), _AT_ONCE), disable=None, leave=False):
            made += method(repeated[start : start + _AT_ONCE], rng)
        by_text = (
            dict.fromkeys(made[start : start + count]) for start in range(0, len(made), count)
        )
        return [
            [copy for copy in copies if copy and copy != text]
            for text, copies in zip(texts, by_text, strict=True)
        ]

    def _open(self) -> _Method:
        match self.method:
            case "contextual":
                return Contextual(ModelFolder.open(self.init), self.rate)
            case "eda" if self.wordnet:
                return Eda(in_wordnet(self.wordnet), self.rate)
            case "eda":
                return Eda(nearest_in(ModelFolder.open(self.init)), self.rate)
            case _:
                return BackTranslation(self.translators or TRANSLATORS, self.prompts or ("", ""))
