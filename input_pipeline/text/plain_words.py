"""Rao's cleaning, as steps of a tokenizer: no links, contractions, punctuation or symbols."""

from typing import Any

_APOSTROPHE = "['’]"
# The owners' paragraphs come split, as in `ca n't` and `we 're`.
_NOT = rf" ?n{_APOSTROPHE}t\b"
_ENDINGS = {"re": "are", "ve": "have", "ll": "will", "m": "am", "d": "would"}
_BEFORE_IS = "it|he|she|that|there|here|what|who|where|how"  # elsewhere, `'s` is a possessive

_RULES = [
    (r"\bURL\b", " "),
    *((rf"(?i)(?<=\b{start}){old}{_NOT}", f"{new} not") for start, old, new in [
        ("c", "a", "an"), ("w", "o", "ill"), ("sh", "a", "all")
    ]),
    (rf"(?i)\bai{_NOT}", "is not"),
    (rf"(?i)(?<=\p{{L}}){_NOT}", " not"),
    *((rf"(?i)(?<=\p{{L}}) ?{_APOSTROPHE}{old}\b", f" {new}") for old, new in _ENDINGS.items()),
    (rf"(?i)\b(?:{_BEFORE_IS})\K ?{_APOSTROPHE}s\b", " is"),
    (rf"(?i)\blet\K ?{_APOSTROPHE}s\b", " us"),
    (rf"(?i)(?<=\p{{L}}) ?{_APOSTROPHE}s\b", ""),
    (r"(?:[^\p{L}\p{M}\p{N}]|[\ufe0e\ufe0f])+", " "),
    (r"\A | \z", ""),
]  # fmt: skip

STEPS: list[dict[str, Any]] = [
    {"type": "Replace", "pattern": {"Regex": old}, "content": new} for old, new in _RULES
]
