"""Fixed words around every text: a sentence encoder's prompt, a mask to fill, or a question."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from ...errors import InputError
from ..posts import TOKEN_FIELDS, Posts, ragged_range
from .cues import Kind
from .emoji_names import naming_steps, with_emoji_names
from .tokenizer import Tokenizer

MASK = "{mask}"
_BEFORE_POST, _BEFORE_PAIR = 'Post: "', 'Context: "'

_Layout = list[tuple[int | str, int]]  # as `Tokenizer.layout` gives it


class Prompt(NamedTuple):
    prefix: str = ""
    lower_case: bool = False
    # A sentence with `MASK` in it, which stands before the post or else after it
    opening: str = ""
    suffix: str = ""
    question: str = ""  # stands after the post

    @property
    def steps(self) -> list[dict[str, Any]]:
        """All but the mask's sentence or the question, as normaliser steps of `tokenizer.json`."""
        if self.question:
            return naming_steps()
        steps: list[dict[str, Any]] = [{"type": "Lowercase"}] if self.lower_case else []
        return [{"type": "Prepend", "prepend": self.prefix}, *steps] if self.prefix else steps

    def apply(self, tokenizer: Tokenizer) -> Tokenizer:
        if self.question:
            return _WithQuestion(self.asking(tokenizer).source)
        prefixed = tokenizer.with_first_steps(self.steps) if self.steps else tokenizer
        if not (self.opening or self.suffix):
            return prefixed
        return _WithMask(prefixed.source, self, tokenizer)

    def ids(self, tokenizer: Tokenizer) -> list[int]:
        """Of the sentence with the mask."""
        before, _, after = (self.opening or self.suffix).partition(MASK)
        return [*tokenizer.ids_of(before.rstrip()), tokenizer.mask_id, *tokenizer.ids_of(after)]

    def mask_position(self, tokenizer: Tokenizer) -> int:
        """In every post, if the sentence is its opening."""
        return tokenizer.margins[0] + self.ids(tokenizer).index(tokenizer.mask_id)

    def inserted(self, posts: Posts, tokenizer: Tokenizer) -> Posts:
        """Copies of the posts, with the sentence inside their special tokens."""
        ids, (opening, closing) = self.ids(tokenizer), tokenizer.margins
        post, position = ragged_range(posts.lengths)
        starts = np.cumsum(posts.lengths, dtype=np.int64) - posts.lengths
        places = starts + (opening if self.opening else posts.lengths - closing)
        added = {"tokens": np.tile(ids, len(posts)), "kinds": Kind.SPECIAL, "cues": 0}
        tokens = {
            name: np.insert(
                getattr(posts, name)[posts.starts[post] + position],
                np.repeat(places, len(ids)),
                added[name],
            )
            for name in TOKEN_FIELDS
        }
        in_first_text = bool(self.opening) | (posts.first_lengths == posts.lengths)
        return dataclasses.replace(
            posts,
            **tokens,
            starts=starts + len(ids) * np.arange(len(posts)),
            lengths=posts.lengths + len(ids),
            first_lengths=posts.first_lengths + np.int32(len(ids)) * in_first_text,
        )

    def mask_first_template(self, tokenizer: Tokenizer) -> dict[str, Any]:
        """A post-processor that adds the opening, with its mask and the first token exchanged.

        A classifier in transformers reads the first token. If the embeddings of those two
        positions are exchanged too, no state changes, and the first one is the mask's.
        """
        ids, place = self.ids(tokenizer), self.mask_position(tokenizer)

        def with_opening(layout: _Layout) -> _Layout:
            start = tokenizer.margins[0]
            layout[start:start] = [(token, 0) for token in ids]
            layout[0], layout[place] = layout[place], layout[0]
            return layout

        single, pair = (with_opening(tokenizer.layout(paired=it)) for it in (False, True))
        return _template(single, pair, tokenizer)

    def asking(self, tokenizer: Tokenizer) -> Tokenizer:
        """One that adds the question as it adds special tokens, which are never cut off."""
        word = len(tokenizer.ids_of("a"))  # so that a closing quotation mark has no space before it
        asked, context = (
            tokenizer.ids_of(f'a" {with_emoji_names(words)}')[word:]
            for words in (self.question, _BEFORE_PAIR)
        )
        post = [*tokenizer.ids_of(_BEFORE_POST), "A"]
        end = [*asked, tokenizer.layout(paired=False)[-1][0]]
        single, pair = (
            [(piece, 0) for piece in pieces]
            for pieces in ([*post, *end], [*post, *context, "B", *end])
        )
        return tokenizer.with_post_processor(_template(single, pair, tokenizer))


def _template(single: _Layout, pair: _Layout, tokenizer: Tokenizer) -> dict[str, Any]:
    fixed = sorted({piece for piece, _ in single + pair if isinstance(piece, int)})
    # transformers.js takes a piece's name for its spelling, and does not look it up.
    names: dict[int | str, str] = dict(zip(fixed, tokenizer.spellings(fixed), strict=True))

    def pieces(layout: _Layout) -> list[dict[str, Any]]:
        return [
            {"SpecialToken": {"id": names[piece], "type_id": segment}}
            if piece in names
            else {"Sequence": {"id": piece, "type_id": segment}}
            for piece, segment in layout
        ]

    return {
        "type": "TemplateProcessing",
        "single": pieces(single),
        "pair": pieces(pair),
        "special_tokens": {
            name: {"id": name, "ids": [token], "tokens": [name]} for token, name in names.items()
        },
    }


@dataclasses.dataclass(frozen=True)
class _WithQuestion(Tokenizer):
    def encode(
        self,
        texts: Sequence[str],
        max_length: int,
        pairs: Sequence[str] | None = None,
        *,
        mark_cues: bool = True,
    ) -> tuple[Posts, Bool[np.ndarray, "posts"]]:
        if max_length <= self._backend.num_special_tokens_to_add(pairs is not None) + 1:
            raise InputError(
                f"the question leaves no room for a post in {max_length} tokens; "
                "shorten it, or raise the length"
            )
        texts, pairs = [*map(with_emoji_names, texts)], pairs and [*map(with_emoji_names, pairs)]
        return super().encode(texts, max_length, pairs, mark_cues=mark_cues)


@dataclasses.dataclass(frozen=True)
class _WithMask(Tokenizer):
    """The sentence with the mask is never cut off."""

    prompt: Prompt
    plain: Tokenizer  # without the prefix, which would go before the sentence's words too

    def encode(
        self,
        texts: Sequence[str],
        max_length: int,
        pairs: Sequence[str] | None = None,
        *,
        mark_cues: bool = True,
    ) -> tuple[Posts, Bool[np.ndarray, "posts"]]:
        room = max_length - len(self.prompt.ids(self.plain))
        if room <= self._backend.num_special_tokens_to_add(pairs is not None):
            raise InputError(f"{max_length} tokens leave no room beside the mask; raise the length")
        posts, truncated = super().encode(texts, room, pairs, mark_cues=mark_cues)
        return self.prompt.inserted(posts, self.plain), truncated
