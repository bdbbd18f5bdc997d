"""The one text normaliser, for preparing, fine-tuning and predicting, and its exported form."""

import html
import html.entities
import re
from typing import Any

import regex

from .cues import EMOJI_PATTERN

# Exported tokenizers run these patterns too, so they keep to syntax that Oniguruma shares.
_WORD = r"\p{L}\p{M}\p{N}_#＃"  # the two engines disagree on `\w`
_DOMAINS = "com|org|net|edu|gov|info|app|io|co|ly|me|be|tv|gl|gg|fm|uk|de|fr|eu|ca|au"
_LINK_TAIL = "[^\\s“”\u3000-\uffef]*(?<![.,;:!?)\\]\"'’])"
_SCHEME = "[hH][tT][tT][pP][sS]?://"
_BARE_HOST = rf"(?<![{_WORD}.@-])(?i:www\.(?=[a-z0-9])|(?:[a-z0-9-]++\.)+(?:{_DOMAINS})/)"
_LINK = f"(?:{_SCHEME}|{_BARE_HOST}){_LINK_TAIL}"
_GLUED_LINK = rf"(?<=[{_WORD}])(?={_SCHEME})"  # left alone, `#https://…` would become `#URL`
_MENTION = rf"[@＠](?<![{_WORD}].)[\p{{Latin}}0-9_]+"
_STRAY_MODIFIERS = "[\ufe0e\ufe0f\u200d]*"
_RETWEET = r"\A(?: ?RT USER ?:)+"

_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_ENTITY = re.compile(r"&(?:#[0-9]{1,8}|#[xX][0-9a-fA-F]{1,8}|[A-Za-z][A-Za-z0-9]{1,31});")
_split_at_emoji = re.compile(f"({EMOJI_PATTERN}){_STRAY_MODIFIERS}").split
_glued_links, _links, _mentions, _retweet = (
    regex.compile(pattern).sub for pattern in (_GLUED_LINK, _LINK, _MENTION, _RETWEET)
)


def normalize(text: str) -> str:
    """A post as the models read it: `USER`, `URL`, spaced emoji and single spaces."""
    text = _UNWRITABLE.sub("\ufffd", text)
    text = _ENTITY.sub(_decode_entity, text)
    # Each condition only spares most posts, or most words, a slower pattern.
    words = (text if text.isascii() else " ".join(_split_at_emoji(text))).split()
    if "/" in text or "www." in text.lower():
        words = [_links("URL", _glued_links(" ", w)) if "/" in w or "." in w else w for w in words]
    text = " ".join(words)
    if "@" in text or "＠" in text:
        text = _mentions("USER", text)
    return _retweet("", text).lstrip() if text.startswith("RT") else text


def _decode_entity(match: re.Match[str]) -> str:
    entity = match[0]
    # `html.unescape` alone would also read `&copyleft;` as `©left;`.
    known = entity[1] == "#" or entity[1:] in html.entities.html5
    return html.unescape(entity) if known else entity


# `&amp;` comes last, so that `&amp;lt;` is decoded once.
EXPORTED_ENTITIES = ("&lt;", "&gt;", "&quot;", "&apos;", "&#39;", "&#x27;", "&nbsp;", "&amp;")


def exported_steps() -> list[dict[str, Any]]:
    """`normalize` as normaliser steps of a `tokenizer.json`, less the rarer HTML entities."""
    rules = [
        (r"\x00", "\ufffd"),
        *((entity, html.unescape(entity)) for entity in EXPORTED_ENTITIES),
        # A step cannot copy what it matched, so `\K` moves the match to where the space goes.
        (rf"{EMOJI_PATTERN}\K{_STRAY_MODIFIERS}|\S\K(?={EMOJI_PATTERN})", " "),
        (_GLUED_LINK, " "),
        (_LINK, "URL"),
        (_MENTION, "USER"),
        (r"[\s\x1c-\x1f]+", " "),
        (_RETWEET, ""),
    ]
    steps = [{"type": "Replace", "pattern": {"Regex": old}, "content": new} for old, new in rules]
    return [*steps, {"type": "Strip", "strip_left": True, "strip_right": True}]
