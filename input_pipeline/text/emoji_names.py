"""Writes emoji as their names, for a vocabulary that has none."""

import functools
import re
from collections.abc import Callable
from typing import Any

import emoji
from tokenizers import Regex, normalizers

_MODIFIERS = "[\ufe0f\U0001f3fb-\U0001f3ff]"  # the mark for colour, and the skin tones


def with_emoji_names(text: str) -> str:
    """By the very steps that an export runs."""
    return text if text.isascii() else " ".join(map(_named, text.split(" ")))


def naming_steps() -> list[dict[str, Any]]:
    """As normaliser steps of a `tokenizer.json`."""
    rules = [
        ({"Regex": _MODIFIERS}, ""),
        *(({"String": it}, name) for it, name in _names().items()),
    ]
    return [{"type": "Replace", "pattern": old, "content": new} for old, new in rules]


@functools.lru_cache(maxsize=10_000)
def _named(word: str) -> str:
    return word if _characters().isdisjoint(word) else _normalizer()(word)


@functools.cache
def _names() -> dict[str, str]:
    """Longest first, so that a family is not read as its members."""
    plain = (it for it, about in emoji.EMOJI_DATA.items() if "skin_tone" not in about["en"])
    names = {re.sub(_MODIFIERS, "", it): emoji.EMOJI_DATA[it]["en"].strip(":") for it in plain}
    ordered = sorted(names, key=lambda it: (-len(it), it))
    return {it: f"[{names[it].replace('_', ' ')}]" for it in ordered}


@functools.cache
def _characters() -> frozenset[str]:
    return frozenset(letter for it in emoji.EMOJI_DATA for letter in it if not letter.isascii())


@functools.cache
def _normalizer() -> Callable[[str], str]:
    steps: list[Any] = [normalizers.Replace(Regex(_MODIFIERS), "")]
    steps += [normalizers.Replace(it, name) for it, name in _names().items()]
    return normalizers.Sequence(steps).normalize_str
