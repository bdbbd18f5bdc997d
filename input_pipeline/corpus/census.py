"""What only the whole corpus can tell: its duplicates and label counts. DuckDB works on disk."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow
from jaxtyping import Int

from .sets import Set

COLUMNS = ("digest", "surrogate_set", "label")
_MEMORY = "512MB"
_POSTS_PER_PASS = 4_000_000


class Census:
    def __init__(
        self, database: duckdb.DuckDBPyConnection, chunks: Iterable[pyarrow.Table]
    ) -> None:
        self._database = database
        database.execute("""
            SET enable_progress_bar = false;
            CREATE TABLE posts (chunk INT, row INT, digest BIGINT, surrogate_set INT, label TEXT);
            CREATE TABLE duplicates (chunk INT, row INT);
        """)
        posts = 0
        for number, chunk in enumerate(chunks):
            database.register("keys", chunk.add_column(0, "row", [np.arange(len(chunk))]))
            database.execute("INSERT INTO posts SELECT ?, * FROM keys", [number])
            posts += len(chunk)
        passes = 1 + posts // _POSTS_PER_PASS
        for part in range(passes):
            query = """
                INSERT INTO duplicates SELECT chunk, row FROM posts WHERE digest % ? = ?
                QUALIFY row_number() OVER (PARTITION BY digest ORDER BY chunk, row) > 1
                ORDER BY chunk
            """
            database.execute(query, [passes, part])

    def duplicates(self, chunk: int) -> Int[np.ndarray, "rows"]:
        """The rows of a chunk whose text came earlier."""
        rows = self._database.execute("SELECT row FROM duplicates WHERE chunk = ?", [chunk])
        return np.asarray(rows.fetchnumpy()["row"], np.int32)

    def label_counts(self, which: Set, at_least: int) -> list[tuple[str, int]]:
        """The most used label of a surrogate set, and every other that has enough uses."""
        query = """
            SELECT label, count(*) AS uses
            FROM posts ANTI JOIN duplicates USING (chunk, row)
            WHERE surrogate_set = ?
            GROUP BY label
            QUALIFY uses >= ? OR row_number() OVER (ORDER BY uses DESC, label) = 1
            ORDER BY uses DESC, label
        """
        return self._database.execute(query, [which.value, at_least]).fetchall()


@contextlib.contextmanager
def taken(chunks: Iterable[pyarrow.Table], folder: Path) -> Iterator[Census]:
    settings = {"memory_limit": _MEMORY, "threads": 2, "autoinstall_known_extensions": False}
    try:
        with duckdb.connect(folder / "census", config=settings) as database:
            yield Census(database, chunks)
    except (duckdb.OperationalError, duckdb.FatalException) as error:  # as it reports a full disk
        raise OSError(f"the census failed in {folder}: {error}") from error
