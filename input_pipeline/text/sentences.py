"""Where a normalised text's sentences end."""

import re

MARKS = ".!?"
BOUNDARY = rf"(?<=[{MARKS}]) "


def sentences(text: str) -> list[str]:
    return re.split(BOUNDARY, text)
