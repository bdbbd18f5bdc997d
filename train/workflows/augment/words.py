"""Which words of a normalised text may be changed, and how many."""

import re
from collections.abc import Iterator

# Not in a hashtag, a placeholder or a contraction.
_WORD = re.compile(r"(?<!\S)(?!USER\b|URL\b)[^\W\d_]{2,}(?=[.,;:!?]*(?:\s|\Z))")


def replaceable(text: str) -> Iterator[re.Match[str]]:
    return _WORD.finditer(text)


def changed_words(text: str, rate: float) -> int:
    return max(1, int(rate * len(text.split())))
