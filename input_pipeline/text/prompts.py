"""Fixed words around every text: a sentence encoder's prompt, or a mask for the model to fill."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from ...errors import InputError
from ..posts import Posts
from .cues import Kind
from .tokenizer import Tokenizer

MASK = "{mask}"


class Prompt(NamedTuple):
    prefix: str = ""
    suffix: str = ""  # it holds `MASK`
    lower_case: bool = False

    @property
    def steps(self) -> list[dict[str, Any]]:
        """All but the suffix, as normaliser steps of a `tokenizer.json`."""
        steps: list[dict[str, Any]] = [{"type": "Lowercase"}] if self.lower_case else []
        return [{"type": "Prepend", "prepend": self.prefix}, *steps] if self.prefix else steps

    def apply(self, tokenizer: Tokenizer) -> Tokenizer:
        prefixed = tokenizer.with_first_steps(self.steps) if self.steps else tokenizer
        if not self.suffix:
            return prefixed
        before, _, after = self.suffix.partition(MASK)
        mask_id = tokenizer.mask_id
        ids = (*tokenizer.ids_of(before.rstrip()), mask_id, *tokenizer.ids_of(after))
        return _WithSuffix(prefixed.source, ids)


@dataclasses.dataclass(frozen=True)
class _WithSuffix(Tokenizer):
    """The suffix stands before a post's closing tokens, and is never cut off."""

    suffix: tuple[int, ...]

    def encode(
        self,
        texts: Sequence[str],
        max_length: int,
        pairs: Sequence[str] | None = None,
        *,
        mark_cues: bool = True,
    ) -> tuple[Posts, Bool[np.ndarray, "posts"]]:
        added, specials = (
            len(self.suffix),
            self._backend.num_special_tokens_to_add(pairs is not None),
        )
        if max_length <= added + specials:
            raise InputError(f"{max_length} tokens leave no room beside the mask; raise the length")
        posts, truncated = super().encode(texts, max_length - added, pairs, mark_cues=mark_cues)
        closing = self._backend.encode("a").special_tokens_mask[::-1].index(0)
        places = np.repeat(posts.starts + posts.lengths - closing, added)
        lengths = posts.lengths + added
        extended = dataclasses.replace(
            posts,
            tokens=np.insert(posts.tokens, places, np.tile(self.suffix, len(posts))),
            kinds=np.insert(posts.kinds, places, Kind.SPECIAL),
            cues=np.insert(posts.cues, places, 0),
            starts=posts.starts + added * np.arange(len(posts)),
            lengths=lengths,
            first_lengths=np.where(
                posts.first_lengths < posts.lengths, posts.first_lengths, lengths
            ),
        )
        return extended, truncated
