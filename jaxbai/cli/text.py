"""Users' text, in forms that neither a spreadsheet nor a terminal will obey."""

from typing import Any


def inert(label: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{label}" if isinstance(label, str) and label.startswith(tuple("=+-@\t\r")) else label


def printable(label: Any) -> str:
    """A terminal would obey control characters."""
    return str(label) if str(label).isprintable() else repr(label)
