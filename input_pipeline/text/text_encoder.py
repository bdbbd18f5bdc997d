"""Turns raw posts into the tokens that one trained model reads. It runs in workers, without JAX."""

import array
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..posts import NO_LABEL, Posts
from .normalize import hiding, normalize
from .prompts import Prompt
from .tokenizer import Tokenizer

_REMEMBERED_WORDS = 200_000  # about 30 MB
_BYTES = 4  # of a token


@dataclasses.dataclass(frozen=True)
class TextEncoder:
    tokenizer: Tokenizer
    prompt: Prompt
    max_length: int
    cleaning: int
    hidden_cues: tuple[str, ...]
    _tokens_of: dict[str, bytes] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def encode(self, texts: Sequence[str], pairs: Sequence[str] | None) -> tuple[Posts, int]:
        """And how many were cut to `max_length`."""
        texts, prompt = self._cleaned(texts), self.prompt
        is_rewritten = prompt.lower_case or prompt.question
        if pairs is not None or is_rewritten or not self.tokenizer.splits_at_spaces:
            posts, cut = self._prompted.encode(
                texts, self.max_length, pairs and self._cleaned(pairs), mark_cues=False
            )
            return posts, int(cut.sum())
        texts = [text and prompt.prefix + text for text in texts]
        if not (prompt.opening or prompt.suffix):
            return self._by_word(texts, self.max_length)
        posts, cut = self._by_word(texts, self.max_length - len(prompt.ids(self.tokenizer)))
        return prompt.inserted(posts, self.tokenizer), cut

    @functools.cached_property
    def _prompted(self) -> Tokenizer:
        return self.prompt.apply(self.tokenizer)

    def _cleaned(self, texts: Sequence[str]) -> list[str]:
        hide = hiding(self.hidden_cues, self.cleaning)
        return [hide(normalize(text, self.cleaning)) for text in texts]

    def _by_word(self, texts: list[str], length: int) -> tuple[Posts, int]:
        """Most words have been tokenised before, and looking one up is many times quicker."""
        by_post = [text.replace(" ", "\0 ").split("\0") for text in texts]  # a word keeps its space
        known = self._tokens_of
        if len(known) > _REMEMBERED_WORDS:
            known.clear()
        new = list(set(itertools.chain.from_iterable(by_post)).difference(known))
        known.update(zip(new, map(_packed, self.tokenizer.ids_of_each(new)), strict=True))

        specials = [piece for piece, _ in self.tokenizer.layout(paired=False) if piece != "A"]
        before, room = self.tokenizer.margins[0], _BYTES * (length - len(specials))
        opening, closing = _packed(specials[:before]), _packed(specials[before:])
        whole = [b"".join(map(known.__getitem__, words)) for words in by_post]
        kept = [opening + tokens[:room] + closing for tokens in whole]
        lengths = np.fromiter(map(len, kept), np.int32) // _BYTES
        tokens, starts = np.frombuffer(b"".join(kept), np.int32), np.cumsum(lengths) - lengths
        plain, no_cues = np.zeros(len(tokens), np.uint8), np.zeros_like(lengths)
        posts = Posts(tokens, plain, plain, starts, lengths, lengths, no_cues, no_cues + NO_LABEL)
        return posts, sum(len(tokens) > room for tokens in whole)


def _packed(ids: Sequence[Any]) -> bytes:
    return array.array("i", ids).tobytes()
