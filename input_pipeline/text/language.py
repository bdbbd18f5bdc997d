"""Whether texts are in English."""

from collections.abc import Sequence

import py3langid

from .cues import find_cues, remove_cues
from .near_copies import PLACEHOLDER

_SAMPLE, _CHARACTERS = 500, 500
_LEAST_ENGLISH = 0.6  # of the texts, since a short English one is often taken for another language


def is_english(texts: Sequence[str]) -> bool:
    """Of normalised texts. Hashtags do not count, as many are English in every language."""
    sampled = (text[:_CHARACTERS] for text in texts[:: 1 + len(texts) // _SAMPLE])
    words = (PLACEHOLDER.sub("", remove_cues(text, find_cues(text))) for text in sampled)
    worded = [text for text in words if any(map(str.isalpha, text))]
    english = sum(len(text) for text in worded if py3langid.classify(text)[0] == "en")
    return english >= _LEAST_ENGLISH * sum(map(len, worded))
