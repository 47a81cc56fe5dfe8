"""Numbers, lists and small tables, as messages and summaries put them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

Record = Mapping[str, Any]


def counted(number: int, noun: str) -> str:
    """Return '1 gene' or '2,000 genes'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def aligned(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """Return the lines of a small, indented table."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return ["  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in counts.items() if n)


def span(numbers: Sequence[int]) -> str:
    """Return '3' or '3 to 1,200'."""
    return f"{min(numbers):,}" + f" to {max(numbers):,}" * (max(numbers) > min(numbers))


def some_of(names: Sequence[str], noun: str) -> str:
    """Name a few, or count many."""
    return joined(names) if len(names) <= 3 else counted(len(names), noun)


def paragraph(sentences: Iterable[str]) -> Iterator[str]:
    """Yield sentences as one indented line, if there are any."""
    if text := " ".join(map(str.strip, sentences)):
        yield f"  {text}"


def notes(step: Record) -> Iterator[str]:
    return paragraph(step["notes"])
