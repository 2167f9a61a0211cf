"""Markdown tables."""

from collections.abc import Iterable, Sequence

ROUNDS = 3


def print_table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Each row is printed as soon as it is measured."""
    for i, row in enumerate(rows):
        if not i:
            print(f"\n### {title}\n\n| {' | '.join(head)} |\n|{'---|' * len(head)}")
        print(f"| {' | '.join(row)} |", flush=True)


def times(ratio: float) -> str:
    """Cut, not rounded, so that it never shows as more."""
    return f"{int(ratio * 10) / 10}x"
