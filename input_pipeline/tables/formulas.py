"""Keeps a spreadsheet from running a CSV cell as a formula, in a way that reading undoes."""

import re

# A signed number is no formula. Nor is a leading mention, unless a call or a pipe follows.
_FORMULA = re.compile(
    r"'*\s*(?:=|[+-](?![\d.,]*(?:[eE][+-]?\d+)?\s*\Z)|@.*?(?:\w\(|\|))", re.DOTALL
)


def escape(cell: str) -> str:
    """A cell that already looks escaped gets one more apostrophe, so that it comes back whole."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
