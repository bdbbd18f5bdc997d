"""Gets an answer for each post, and keeps it at once, so that none is paid for twice."""

import collections
import concurrent.futures
import contextlib
import datetime
import itertools
import json
import logging
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from tqdm import tqdm

from ...errors import InputError
from ...input_pipeline.storage.manifests import fingerprint_of
from ...input_pipeline.storage.paths import cache_folder
from ...input_pipeline.text.chunks import ahead
from .prompt import ChatPrompt
from .server import ChatServer, RequestError

log = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_FAILURES_IN_A_ROW = 8
_SHOWN = 120  # characters


class Answer(NamedTuple):
    label: str | None  # None if the reply was no class
    probabilities: list[float] | None
    cut_at: int | None  # the limit on tokens, if the reply reached it
    model: str
    date: str


class AnswerCache:
    """It holds a hash of each request, and no text of a post or a reply."""

    def __init__(self, server: ChatServer, prompt: ChatPrompt) -> None:
        self._asked = fingerprint_of([server.url, server.model, prompt.instructions])
        self._max_tokens, self._lock = server.max_tokens, threading.Lock()
        self._path = cache_folder("answers") / f"{self._asked}.v{_FORMAT_VERSION}.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(
            self._path, timeout=60, isolation_level=None, check_same_thread=False
        )
        self._run("CREATE TABLE IF NOT EXISTS answers (post TEXT PRIMARY KEY, answer TEXT)")

    def get(self, post: str) -> Answer | None:
        """A reply that was cut short of a class is asked for again, if there is now more room."""
        found = self._run("SELECT answer FROM answers WHERE post = ?", fingerprint_of(post))
        answer = Answer(*json.loads(found[0])) if found else None
        has_more_room = answer and answer.cut_at and answer.cut_at < self._max_tokens
        return None if answer and has_more_room and answer.label is None else answer

    def put(self, post: str, answer: Answer) -> None:
        self._run("REPLACE INTO answers VALUES (?, ?)", fingerprint_of(post), json.dumps(answer))

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _run(self, statement: str, *values: str) -> tuple[str, ...] | None:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise InputError(
                f"cannot keep the answers in {self._path} ({error}); "
                "free some space or, if that file is damaged, remove it"
            ) from error


def ask_all(
    posts: Sequence[str], server: ChatServer, prompt: ChatPrompt, cache: AnswerCache, workers: int
) -> dict[str, str]:
    """Puts the answers into the cache. Gives the posts that got no reply, each with the reason."""

    invalid = itertools.count()

    def ask(post: str) -> str | None:
        try:
            reply = server.ask(prompt, post)
        except RequestError as error:
            return str(error)
        label = prompt.label_in(reply.text, is_cut=reply.is_cut)
        if label is None and next(invalid) == 0:
            log.info("the first invalid answer began %r", reply.text[:_SHOWN])
        probabilities = None if label is None else prompt.probabilities(reply.tokens, label)
        served = PureWindowsPath(reply.model).name  # llama.cpp gives the path of its file
        model = server.model if served in server.model else f"{server.model} ({served})"
        cut_at = server.max_tokens if reply.is_cut else None
        # With its zone, a spreadsheet leaves it as it is.
        today = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d} UTC"
        cache.put(post, Answer(label, probabilities, cut_at, model, today))
        return None

    def outcomes(pool: concurrent.futures.Executor) -> Iterator[str | None]:
        yield from map(ask, posts[:1])  # alone, to learn what the server lacks
        coming = (pool.submit(ask, post) for post in posts[1:])
        yield from (ready.result() for ready in ahead(coming, 4 * workers))

    failed, recent = {}, collections.deque[str | None](maxlen=_FAILURES_IN_A_ROW)
    with contextlib.ExitStack() as stack:
        pool = concurrent.futures.ThreadPoolExecutor(workers)
        stack.callback(pool.shutdown, cancel_futures=True)  # replies on their way are still kept
        shown = tqdm(outcomes(pool), total=len(posts), unit=" posts", disable=None, leave=False)
        for post, fault in zip(posts, stack.enter_context(shown), strict=True):
            recent.append(fault)
            failed |= {post: fault} if fault else {}
            # Posts that a server always refuses would otherwise stop every later run.
            is_of_the_post = server.has_replied and (fault or "").startswith("error 4")
            if len(recent) == _FAILURES_IN_A_ROW and all(recent) and not is_of_the_post:
                raise InputError(f"{server.url} keeps failing: {fault}; check the server")
    return failed
