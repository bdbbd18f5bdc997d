"""What `annotate` says and writes, on the command line and in a notebook alike."""

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import Any

from ...errors import InputError
from ...input_pipeline.labelled import machine_labels as machine
from ...input_pipeline.tables.raw_posts import sample_of
from ...input_pipeline.tables.rows import Row, as_text
from ...input_pipeline.tables.table import Table
from ...input_pipeline.tables.writer import all_columns
from ...input_pipeline.text.normalize import normalize
from ...train.annotation.answers import Answer, AnswerCache, ask_all
from ...train.annotation.prompt import ChatPrompt
from ...train.annotation.server import KEY_VARIABLE, ChatServer

log = logging.getLogger(__name__)

_LONGEST_POST = 8000  # characters that are sent
_WITHOUT = {
    "logprobs": "gives no probabilities",
    "response_format": "cannot be held to the classes, so more of its answers may be invalid",
    "temperature": "takes no temperature, so it may answer differently another time",
}


@dataclasses.dataclass
class Annotation:
    """Making one reads the files, and sends nothing."""

    tables: Sequence[Table]
    prompt: ChatPrompt
    server: ChatServer
    n: int | None
    seed: int

    def __post_init__(self) -> None:
        every = all_columns(self.tables)
        self._columns = {it: every[it] for it in every if not machine.is_of_a_machine(it)}
        self._replaced = len(every) - len(self._columns)
        texts = [normalize(row.text(table.text_column)) for table, row in self._rows()]
        self.size, self._empty = len(texts), texts.count("")
        filled = (number for number, text in enumerate(texts) if text)
        chosen = sample_of(filled, self.n, self.seed, "annotate") if self.n else list(filled)
        if not chosen:
            raise InputError("no row of the posts has a text; give a file with posts in it")
        self._cut = sum(len(texts[number]) > _LONGEST_POST for number in chosen)
        self._posts = {number: texts[number][:_LONGEST_POST] for number in chosen}
        self._answers: dict[str, Answer] = {}
        self._failed: dict[str, str] = {}

    def plan(self) -> list[str]:
        """What is about to be sent, and where."""
        server, new = self.server, self._unanswered()
        tokens = float(f"{sum(map(self.prompt.tokens, new)):.2g}")
        where = f"{server.url}, on {'this' if server.is_local else 'another'} machine"
        key = f", with the key in {KEY_VARIABLE}" if server.has_key else ""
        sending = (
            f"To send: {len(new):,} posts, in about {tokens:,.0f} tokens, to {server.model} at "
            f"{where}{key}. Handles and links are taken out first."
        )
        counts = {
            "Posts that were answered before, and are not sent again": len(self._answers),
            "Repeated posts, which are sent once": len(self._posts) - len({*self._posts.values()}),
            "Columns from an earlier `annotate`, which are made anew": self._replaced,
            "Rows with no text": self._empty,
            "Rows beyond --n, which get no label": self.size - self._empty - len(self._posts),
            f"Posts that are cut to {_LONGEST_POST:,} characters": self._cut,
        }
        told = f"The model is told: {self.prompt.instructions}"
        return [told, *(f"{what}: {n:,}" for what, n in counts.items() if n), sending]

    def require_nothing_lost(self, earlier: Table) -> None:
        """People type their own labels into the table that an earlier run wrote."""
        for column in _filled_cells([earlier]) - _filled_cells(self.tables):
            raise InputError(
                f"{earlier.path} has cells in the column {column!r} that the posts lack; "
                "to keep them, give it as the posts, with another --out"
            )

    def run(self, workers: int) -> None:
        server, new = self.server, self._unanswered()
        try:
            with contextlib.closing(AnswerCache(server, self.prompt)) as cache:
                self._failed = ask_all(new, server, self.prompt, cache, workers)
        except InputError as error:
            if len(self._unanswered()) == len(new) and not self._answers:
                raise
            kept = f"answers so far ({len(self._answers):,}) are kept, so run it again to go on"
            raise InputError(f"{error}. The {kept}") from None
        self._unanswered()
        if not self._answers:
            fault = next(iter(self._failed.values()))
            raise InputError(f"{server.url} answered no post: {fault}; check the server")
        for name in sorted(server.lacking & _WITHOUT.keys()):
            log.info("the server %s", _WITHOUT[name])

    @property
    def columns(self) -> dict[str, Any]:
        has_probabilities = any(answer.probabilities for answer in self._answers.values())
        probabilities = {name: {float} for name in self._probability_columns if has_probabilities}
        record = {name: {str} for name in machine.RECORD}
        return self._columns | {machine.LABEL: {str}} | probabilities | record

    def rows(self) -> Iterator[dict[str, Any]]:
        """The prompt is long, so only the first row with an answer has it."""
        blank, prompt = dict.fromkeys(self.columns), self.prompt.instructions
        for number, (_, row) in enumerate(self._rows()):
            post, cells = self._posts.get(number, ""), blank.copy()
            cells |= {name: cell for name, cell in row.cells.items() if name in self._columns}
            cells[machine.ERROR] = self._fault(post)
            if answer := self._answers.get(post):
                cells |= {machine.LABEL: answer.label, machine.PROMPT: prompt}
                cells |= {machine.MODEL: answer.model, machine.DATE: answer.date}
                rounded = (round(share, 7) for share in answer.probabilities or ())
                cells.update(zip(self._probability_columns, rounded, strict=False))
                prompt = None
            yield cells

    def summary(self) -> list[str]:
        posts = self._posts.values()
        answers = (self._answers[post] for post in posts if post in self._answers)
        counts = collections.Counter(answer.label for answer in answers)
        labels = ", ".join(f"{label} {counts[label]:,}" for label in self.prompt.labels)
        faults = collections.Counter(filter(None, map(self._fault, posts)))
        lines = [f"Labels: {labels}"]
        lines += [f"Rows without a label, as {why}: {n:,}" for why, n in faults.most_common(5)]
        if faults:
            lines.append(f"In all, {faults.total():,} have a reason in the column {machine.ERROR}.")
        if self._failed:
            lines.append("To try the failed requests again, repeat the command with --overwrite.")
        return lines

    @property
    def _probability_columns(self) -> list[str]:
        return [machine.PROBABILITY + label for label in self.prompt.labels]

    def _fault(self, post: str) -> str | None:
        if post in self._failed:
            return f"the request failed: {self._failed[post]}"
        if (answer := self._answers.get(post)) is None or answer.label is not None:
            return None
        cause = (
            "it was cut off (see --max-tokens)" if answer.cut_at else "it is none of the classes"
        )
        return f"the answer is invalid: {cause}"

    def _unanswered(self) -> list[str]:
        """It also takes the other posts' answers from the cache."""
        posts = dict.fromkeys(self._posts.values())
        with contextlib.closing(AnswerCache(self.server, self.prompt)) as cache:
            new = ((post, cache.get(post)) for post in posts if post not in self._answers)
            self._answers |= {post: answer for post, answer in new if answer}
        return [post for post in posts if post not in self._answers]

    def _rows(self) -> Iterator[tuple[Table, Row]]:
        return ((table, row) for table in self.tables for row in table.rows())


def _filled_cells(tables: Sequence[Table]) -> collections.Counter[str]:
    return collections.Counter(
        column
        for table in tables
        for row in table.rows()
        for column, cell in row.cells.items()
        if as_text(cell).strip() and not machine.is_of_a_machine(column)
    )
