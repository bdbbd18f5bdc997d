"""The class file: a line for each class, with its name and perhaps its cues and a description."""

import io
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import emoji

from ...errors import InputError, unknown_name
from ..storage.paths import PathLike
from ..tables.rows import RowError
from ..tables.streams import encoding_of
from ..text.cues import cue_words, find_cues, remove_cues
from ..text.normalize import normalize
from .examples import fold_label

MAX_CLASSES, _MAX_BYTES = 200, 1_000_000
_MAX_PHRASES = 8  # of a class; each costs a pass of the encoder for every template
_TEMPLATES = (
    *("{}", "This is {}.", "I am full of {}."),
    *("So much {}!", "#{}", "This post is about {}."),
)
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+")
_AFTER_NAME = re.compile(r"(?<!\d)[:：]|[:：](?!\d)|\t| = | [-–—] ")
_COMMENT = re.compile(r"# |#\w+ \w[^:：]*$")
_HEADER = re.compile(
    r"(?i)\W*(?:class|label|name|category)(?:\W+(?:name|description|cue|emoji|hashtag|word)s?)+\W*"
    r"|(?:classes|labels|categories):"
)
_NEGATED = re.compile(r"(?i)\b(?:no|not|non\w*|without|neither|nicht|kein\w*|pas|sin|não)\b")
_MARKS = " \"'“”[]{}()*,;"
_EXAMPLE = "as in `anger: 😡 #furious, rage`"


class ClassDescription(NamedTuple):
    name: str
    phrases: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()  # each as its `Cue.label`

    @property
    def sentences(self) -> list[str]:
        """Short texts of this class. There are none if it is only a number, or the like."""
        worded = self._worded or list(map(cue_words, self.cues))
        phrases = list(dict.fromkeys(worded))[:_MAX_PHRASES]
        return [template.format(phrase) for phrase in phrases for template in _TEMPLATES]

    @property
    def wordings(self) -> list[str]:
        """What a cue's name could mean too. `not ironic` has the word of its very opposite."""
        return [phrase for phrase in self._worded if not _NEGATED.search(phrase)][:_MAX_PHRASES]

    @property
    def answer(self) -> str:
        """How a language model would name it. It is empty if the class is only a number."""
        no = [self.name] if self.name.casefold() == "no" else []  # too short to count as a word
        first = next(iter([*no, *self._worded, *map(cue_words, self.cues)]), "")
        return first.lower() if first.isupper() else first

    @property
    def _worded(self) -> list[str]:
        return list(filter(_has_a_word, [re.sub("[_-]+", " ", self.name), *self.phrases]))

    @property
    def details(self) -> str:
        return ", ".join(filter(None, [" ".join(map(_typed, self.cues)), *self.phrases]))

    @property
    def line(self) -> str:
        quoted = f'"{self.name}"' if _AFTER_NAME.search(self.name) else self.name
        return f"{quoted}: {self.details}".rstrip()


def read_classes(path: PathLike, least: int = 2) -> list[ClassDescription]:
    if not path.is_file():
        raise InputError(f"no class file {path}; write a line for each class, {_EXAMPLE}")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(
            f"{path} is over 1 MB, so it is no class file; write a line for each class, {_EXAMPLE}"
        )
    content = path.read_bytes()
    text = content.decode(encoding_of(path, io.BytesIO(content)), errors="replace").removeprefix(
        "\ufeff"
    )
    classes: dict[str, ClassDescription] = {}
    owners: dict[str, str] = {}
    for number, line in _entries(text):
        entry = _parsed(line)
        if reason := _fault(line, entry, classes, owners):
            raise RowError(number, reason).refusal(path)
        classes[fold_label(entry.name)] = entry
        owners |= dict.fromkeys(entry.cues, entry.name)
    if not least <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"the number of classes in {path} is {len(classes):,}; "
            f"give {least} to {MAX_CLASSES}, each on a line of its own, {_EXAMPLE}"
        )
    return list(classes.values())


def summary(classes: Sequence[ClassDescription], *, finds_cues: bool) -> str:
    lines = "The classes are read as " + ", ".join(
        f"“{entry.line.removesuffix(':')}”" for entry in classes
    )
    are_idle = not finds_cues and any(entry.cues for entry in classes)
    return f"{lines}. The cues need --adapt POSTS to teach much." if are_idle else lines


def for_labels(
    labels: Sequence[str], classes: Sequence[ClassDescription]
) -> list[ClassDescription]:
    """One for each label of a table. A label that is not described still has its name."""
    by_name = {fold_label(entry.name): entry for entry in classes}
    known = set(map(fold_label, labels))
    for name, entry in by_name.items():
        if name not in known:
            raise unknown_name("label of the table", entry.name, labels)
    return [
        by_name.get(fold_label(label), ClassDescription(label))._replace(name=label)
        for label in labels
    ]


def _entries(text: str) -> list[tuple[int, str]]:
    """Each class's text and first line. An indented line goes on with the one above it."""
    entries: list[tuple[int, str]] = []
    for number, line in enumerate(textwrap.dedent(text).splitlines(), start=1):
        is_header = not entries and _HEADER.fullmatch(line.strip())
        if is_header or not line.strip(_MARKS + "\t-") or _COMMENT.match(line.lstrip()):
            continue
        first, above = entries[-1] if entries else (0, "")
        if (
            line[0].isspace()
            and not above[:1].isspace()
            and _AFTER_NAME.search(above)
            and ":" not in line
        ):
            entries[-1] = first, f"{above}, {_BULLET.sub('', line.strip())}"
        else:
            entries.append((number, line))
    return entries


def _parsed(line: str) -> ClassDescription:
    line = _BULLET.sub("", line.strip())
    if quoted := re.fullmatch(r'"([^"]+)"\s*[:,;\t](.*)', line):
        name, details = quoted.groups()
    elif len(parts := _AFTER_NAME.split(line, maxsplit=1)) == 2:
        name, details = parts
    else:  # the name runs up to a comma or a cue, unless it is one
        spaced = normalize(line)
        marks = (mark.start() for mark in re.finditer("[,;]", spaced))
        end = min([len(spaced), *marks, *(cue.start or cue.end for cue in find_cues(spaced))])
        name, details = spaced[:end], spaced[end:]
    name, details = " ".join(name.split()).strip(" \"'“”*"), normalize(details)
    cues = find_cues(details)
    phrases = (phrase.strip(_MARKS) for phrase in re.split("[,;，、]", remove_cues(details, cues)))
    named_cues = [cue for cue in find_cues(name) if cue.text == name]
    labels = dict.fromkeys(cue.label for cue in (*named_cues, *cues))
    return ClassDescription(name, tuple(filter(_has_a_word, phrases)), tuple(labels))


def _fault(
    line: str, entry: ClassDescription, classes: dict[str, ClassDescription], owners: dict[str, str]
) -> str | None:
    if re.search("[\ufffd\x00-\x08]|(?<![^\\s:])\\?\\?", line):
        return "it is not plain text, or its emoji were lost (save it as text in UTF-8)"
    if not entry.name:
        return f"the class has no name (write it {_EXAMPLE})"
    if fold_label(entry.name) in classes:
        return f"the class {entry.name!r} stands twice"
    if shared := [cue for cue in entry.cues if cue in owners]:
        return f"{shared[0]} is a cue of {owners[shared[0]]!r} too"
    return None


def _has_a_word(phrase: str) -> bool:
    """`0`, `B` and `LABEL_1` say nothing of a class."""
    letters = "".join(filter(str.isalpha, re.sub(r"(?i)\b(label|class)[_ ]?\d+", "", phrase)))
    return len(letters) > 2 or not letters.isascii()


def _typed(cue: str) -> str:
    """With the mark that makes it show in colour, which a label lacks."""
    return f"{cue}\ufe0f" if f"{cue}\ufe0f" in emoji.EMOJI_DATA else cue
