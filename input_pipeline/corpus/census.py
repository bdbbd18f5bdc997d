"""What only the whole corpus can tell: its duplicates and label counts. DuckDB spills to disk."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from .sets import Set

_MEMORY = "512MB"


class Census:
    def __init__(self, staged: Sequence[Path], scratch: Path) -> None:
        self._database = duckdb.connect(
            config={
                "memory_limit": _MEMORY,
                "threads": 2,
                "temp_directory": str(scratch / "spill"),
                "autoinstall_known_extensions": False,
            }
        )
        self._database.execute("SET enable_progress_bar = false")
        self._database.read_parquet([str(path) for path in staged]).create_view("posts")
        self._database.execute("""
            CREATE TABLE duplicates AS
            SELECT chunk, row FROM posts
            QUALIFY row_number() OVER (PARTITION BY digest ORDER BY chunk, row) > 1
            ORDER BY chunk
        """)

    def duplicates(self, chunk: int) -> set[int]:
        """The rows of a chunk whose text came earlier."""
        rows = self._database.execute("SELECT row FROM duplicates WHERE chunk = ?", [chunk])
        return {row for (row,) in rows.fetchall()}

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

    def close(self) -> None:
        self._database.close()
