"""Opens a file as bytes or as text, through any compression or archive."""

import bz2
import contextlib
import functools
import gzip
import importlib
import io
import logging
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import PurePath
from typing import IO, Any

from ...errors import InputError
from ..storage.paths import PathLike
from .rows import RowError

log = logging.getLogger(__name__)

JSON, DELIMITED = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
MAX_LINE = 32_000_000  # characters; a v2 response has a hundred posts on one line
ARCHIVED_POSTS = re.compile(r"tweets?(-part\d+)?\.js|outbox\.json")  # of X, and of Mastodon
BAD_BYTES = "bytes of another encoding (see --encoding)"
UNDECODED = re.compile("[\udc80-\udcff]")  # what `surrogateescape` leaves of a bad byte
_BLOCK, _MARGIN, _SEARCHED_BLOCKS = 2**16, 1024, 256
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    # Reddit packs its dumps with the longest window.
    ".zst": lambda file: _zstd().open(
        file, options={_zstd().DecompressionParameter.window_log_max: 31}
    ),
}


def suffix_of(path: PathLike | PurePath) -> str:
    """Below any compression. A dump such as `RC_2024-01.zst` names no type, and is JSON Lines."""
    name = PurePath(path.name.lower())
    if name.suffix not in _DECOMPRESSORS:
        return name.suffix
    return PurePath(name.stem).suffix or ".jsonl"


def compression_errors() -> tuple[type[Exception], ...]:
    return (
        EOFError,
        zlib.error,
        gzip.BadGzipFile,
        lzma.LZMAError,
        _zstd().ZstdError,
        zipfile.BadZipFile,
    )


def _zstd() -> Any:
    """Like the other readers' libraries, it is imported late, so that training runs without it."""
    return importlib.import_module(
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    )


def parts_of(path: PathLike) -> Generator[tuple[str, IO[bytes]]]:
    """The file's type and its bytes, or those of each file of posts in an archive."""
    with path.open("rb") as file:
        if (suffix := suffix_of(path)) == ".zip":
            yield from _archived(path, file)
        elif decompress := _DECOMPRESSORS.get(path.suffix.lower()):
            with decompress(file) as stream:
                yield suffix, stream
        else:
            yield suffix, file


def _archived(path: PathLike, file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """An account's archive holds private messages too, so only its posts are read."""
    try:
        archive = zipfile.ZipFile(file)
        names = {name: PurePath(name) for name in sorted(archive.namelist())}
        posts = [name for name in names if ARCHIVED_POSTS.fullmatch(names[name].name)]
        tables = [
            name
            for name, member in names.items()
            if member.suffix.lower() in (*JSON, *DELIMITED, ".txt") and member.name[0] != "."
        ]
        if not posts and len(tables) != 1:
            raise InputError(
                f"{path} holds {len(tables)} files of text; unpack it, and give the one with posts"
            )
        for name in posts or tables:
            yield suffix_of(names[name]), archive.open(name)
    except (zipfile.BadZipFile, RuntimeError) as error:  # the second for a password
        raise InputError(f"cannot open {path} ({error}); unpack it yourself") from error


def encoding_of(path: PathLike, stream: IO[bytes], given: str | None = None) -> str:
    """Unless it is given, chardet's guess. A file that would be garbled in it is refused."""
    import chardet

    start = _read_block(stream)
    in_use = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC
    sample = b"" if given else _first_accents(start, stream)
    guess = chardet.detect(
        sample, encoding_era=in_use, max_bytes=_BLOCK + _MARGIN, prefer_superset=True
    )
    encoding = given or guess["encoding"] or "utf-8"
    try:
        text = start.decode(encoding, "replace")
    except LookupError:
        raise InputError(f"unknown encoding {given!r}; give one such as utf-8 or cp1252") from None
    if len(_CONTROL.findall(text)) > max(2, len(text) // 20):
        raise InputError(f"{path} is binary, not text; check its type, and the end of its name")
    if not (given or encoding.lower().startswith("utf")):
        _show_guess(path, sample, encoding)
    return encoding


def _first_accents(block: bytes, stream: IO[bytes]) -> bytes:
    """Two blocks, from the first that is not plain ASCII, since that tells nothing."""
    is_wide = b"\0" in block[:4]
    for _ in range(_SEARCHED_BLOCKS):
        if is_wide or not (block and block.isascii()):
            return block + _read_block(stream)
        block = _read_block(stream)
    return b""


def _show_guess(path: PathLike, sample: bytes, encoding: str) -> None:
    """One stray byte makes UTF-8 a code page to chardet, and every emoji would then be lost."""
    as_utf_8 = sample.decode(errors="replace")
    if 3 * as_utf_8.count("\ufffd") <= len(re.findall(r"[^\0-\x7f]", as_utf_8)) > 0:
        raise InputError(
            f"{path} mixes UTF-8 with another encoding; add --encoding utf-8 to find those lines"
        )
    words = re.findall(r"\S{0,12}[^\0-\x7f]\S{0,12}", sample.decode(encoding, "replace"))
    if shown := " ".join(list(dict.fromkeys(words))[:5]):
        log.warning("%s: read as %s; if %r is garbled, set --encoding", path, encoding, shown)


def _read_block(stream: IO[bytes]) -> bytes:
    with contextlib.suppress(*compression_errors(), OSError):  # reading the rows reports it
        return stream.read(_BLOCK)
    return b""


class Text:
    """A stream's text. Damage to the stream ends it, and is left in `faults`."""

    def __init__(self, path: PathLike, stream: IO[bytes], encoding: str) -> None:
        self._path, self.faults = path, list[RowError]()
        self.start = _read_block(stream).decode(encoding, "replace").removeprefix("\ufeff")
        stream.seek(0)
        # Rows with bad bytes are picked out one by one, so that they do not take a file down.
        self._text = io.TextIOWrapper(
            stream,
            encoding,
            "surrogateescape",
            newline="" if _ends_lines_in_cr(self.start) else "\n",
        )

    def lines(self) -> Iterator[str]:
        for number, line in enumerate(self._pieces(self._text.readline, MAX_LINE), start=1):
            if len(line) == MAX_LINE:
                reason = f"the line is over {MAX_LINE:,} characters"
                raise RowError(number, reason).refusal(self._path)
            yield line

    def blocks(self) -> Iterator[str]:
        return self._pieces(self._text.read, _BLOCK)

    def _pieces(self, read: Callable[[int], str], size: int) -> Iterator[str]:
        count = 0
        try:
            for count, piece in enumerate(iter(functools.partial(read, size), ""), start=1):
                yield piece.removeprefix("\ufeff") if count == 1 else piece
        except (*compression_errors(), OSError) as error:
            if isinstance(error, OSError) and error.errno:  # the disk's; bz2's have no number
                raise
            self.faults.append(RowError(count + 1, "the compressed file is damaged or cut short"))
        except UnicodeError:
            reason = f"from about here on, it is not {self._text.encoding}"
            self.faults.append(RowError(count + 1, reason))


def _ends_lines_in_cr(start: str) -> bool:
    """As old Macs do. In any other file, a lone carriage return is part of a post."""
    unquoted = re.sub(r'(?<![^,;\t\r\n])"(?:[^"]+|"")*+"', "", start)
    endings = re.findall(r"\r*\n|\r", unquoted)
    return 2 * endings.count("\r") > len(endings) and "\r" in (endings[0], endings[-1])
