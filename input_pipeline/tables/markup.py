"""Turns each network's markup into the text that its readers see.

Each function takes a post's text, and the object that the text stands in.
"""

import ast
import contextlib
import html
import html.parser
import re
from typing import Any

from .rows import Record, as_text, lookup
from .tweets import objects

_HANDLE = "@user"  # for a handle that the normaliser could not tell from the words around it
_BREAKS = {
    *("br", "p", "li", "blockquote", "pre", "div", "figcaption", "tr", "td"),
    *(f"h{n}" for n in range(1, 7)),
}
# Only what nobody types for its own sake. A Markdown parser would also eat `-_-`, `>:(` and `f*ck`.
_MARKDOWN = [
    re.compile(pattern).sub
    for pattern in (
        r"\[([^][\n]{1,500})\]\((?:https?:|/)[^\s)]*\)",
        r">!([^!\n]{1,2000})!<",
        r"(?<![\w*~])(?:\*\*|~~)(\w[^*~\n]{0,2000})(?:\*\*|~~)(?![\w*~])",
        r"(?m)^(?:(?:> ?)+(?=\w\w)|#+ )()",
        r"\\([][\\`*_{}()#+.!>~^|-])",
    )
]
_YOUTUBE_HANDLE = re.compile(r"\u200b?(?<![\w.])@@?\w[\w.·-]*(?<!\.)")


def as_typed(text: Any, post: Record) -> Any:
    return text


def is_html(text: str) -> bool:
    """Whole paragraphs, as Mastodon gives them. Nobody types those."""
    return text.startswith(("<p>", "<p ")) and text.rstrip().endswith("</p>")


def from_html(text: Any, post: Record) -> str:
    parser = _VisibleText()
    parser.feed(as_text(text))
    parser.close()
    return re.sub(r"\n+", "\n", "".join(parser.pieces)).strip()


class _VisibleText(html.parser.HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._link: tuple[int, str] | None = None  # its first piece, and its address
        self._is_code = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_code = tag in self.CDATA_CONTENT_ELEMENTS
        if tag == "a":
            self._link = len(self.pieces), dict(attrs).get("href") or ""
        elif tag in _BREAKS:
            self.pieces.append("\n")

    def handle_endtag(self, tag: str) -> None:
        self._is_code = False
        if tag == "a" and self._link:
            (first, address), self._link = self._link, None
            shown = "".join(self.pieces[first:]).rstrip(".…")
            if "." in shown and shown in address and shown[0] != "@":  # a link that was shortened
                self.pieces[first:] = [address]
        elif tag in _BREAKS:
            self.pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._is_code:
            self.pieces.append(data)


def from_reddit(text: Any, post: Record) -> str:
    """Markdown, which the API escapes as HTML."""
    typed = html.unescape(as_text(text)).replace("&#x200B;", "")  # the editor's empty paragraph
    if typed in ("[deleted]", "[removed]"):
        return ""
    for replace in _MARKDOWN:
        typed = replace(r"\1", typed)
    return typed


def from_bluesky(text: Any, post: Record) -> str:
    """Its app shortens links, and a handle can be any domain. Facets mark both, in bytes."""
    content, replacements = as_text(text).encode(errors="surrogatepass"), {}
    for facet in objects(post.get("facets")):
        start, end = (
            lookup(facet, f"index.byte{edge}") or lookup(facet, f"index.byte_{edge.lower()}") or 0
            for edge in ("Start", "End")
        )
        for feature in objects(facet.get("features")) if type(start) is type(end) is int else ():
            shown = content[start:end]
            if "did" in feature and shown.startswith(b"@"):
                replacements[start, end] = _HANDLE
            elif "uri" in feature and b"." in shown and b" " not in shown:
                replacements[start, end] = str(feature["uri"])
    for (start, end), new in sorted(replacements.items(), reverse=True):
        content = content[:start] + new.encode(errors="replace") + content[end:]
    return content.decode(errors="replace")


def from_youtube(text: Any, post: Record) -> str:
    """`textDisplay` is HTML, unless plain text was asked for, or nothing in it needs markup."""
    typed = as_text(text)
    is_markup = text != post.get("textOriginal") and re.search(r"<(a |br ?/?>|/[bi]>|/del>)", typed)
    return _YOUTUBE_HANDLE.sub(_HANDLE, from_html(typed, post) if is_markup else typed)


def from_telegram(text: Any, post: Record) -> Any:
    """A text with any hashtag, link or formatting is a list of pieces."""
    if isinstance(text, str) and text.startswith("[") and re.search("""['"]type['"]: """, text):
        with contextlib.suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            text = ast.literal_eval(text)  # as a data frame saves it
    if not isinstance(text, list) or (text[1:] and not objects(text)):
        return text
    return "".join(
        (_HANDLE if piece.get("type") == "mention_name" else as_text(piece.get("text")))
        if isinstance(piece, dict)
        else as_text(piece)
        for piece in text
    )


def from_twarc(text: Any, post: Record) -> str:
    """Its CSV spells a line break as a backslash and an `n`."""
    return as_text(text).replace("\\n", "\n")
