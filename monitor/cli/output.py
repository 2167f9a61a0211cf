"""The ways that commands print and write."""

import sys
from pathlib import Path

import msgspec

from monitor.errors import InputError


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def tell(message: str) -> None:
    """Progress and remarks, which stay out of the results."""
    print(message, file=sys.stderr)


def say(value: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print(text)


def plain(text: str) -> str:
    """Stored text cannot move the cursor or start a line of its own."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def write_page(path: Path, page: str) -> None:
    if path.suffix.lower() not in (".html", ".htm") and path.is_file():
        raise InputError(f"{path} exists and is not an HTML file, so it is left as it is")
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
