"""Where a normalised text's sentences end."""

import re

from .near_copies import text_hash

MARKS = ".!?"
_BOUNDARY = re.compile(rf"(?<=[{MARKS}]) ")


def sentences(text: str) -> list[str]:
    return _BOUNDARY.split(text)


def hashed_sentences(text: str) -> str:
    """A word for each sentence, from which the sentence cannot be read back."""
    return " ".join(f"{text_hash(sentence):x}" for sentence in sentences(text) if sentence)
