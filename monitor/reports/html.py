"""Markup in which everything but other markup is escaped, so that users' text stays text."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from html import escape
from importlib.resources import files


class Html(str):
    __slots__ = ()


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """Children that are None are left out. Write `class_` for `class`, and `text_anchor` for `text-anchor`."""
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(v))}"' for key, v in attributes.items())
    return Html(f"<{name}{pairs}>{join(*children)}</{name}>")


def join(*parts: object) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts if part is not None))


def card(title: str, *children: object) -> Html:
    return tag("section", tag("h2", title), *children)


def answer(question: str, headline: object, *details: object, tone: str = "") -> Html:
    lines = (tag("p", detail, class_="faint") for detail in details if detail)
    return card(question, tag("div", headline, class_=f"answer {tone}"), *lines)


def row(*cards: Html | None, least: int = 440) -> Html:
    """Cards side by side, each at least this many pixels wide."""
    return tag("div", *cards, class_="row", style=f"--least:{least}px")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    head = tag("tr", *(tag("th", name) for name in header)) if header else None
    return tag("table", head, *(tag("tr", *(tag("td", cell) for cell in cells)) for cells in rows))


def toned(state: str) -> Html:
    return tag("span", state, class_=f"toned {state}")


def time_tag(epoch: float, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime(pattern)


def page(title: str, subtitle: str, *body: Html | None, refresh: int | None = None) -> str:
    head = join(
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html('<link rel="icon" href="data:,">'),
        Html(f'<meta http-equiv="refresh" content="{refresh}">') if refresh else None,
        tag("title", title),
        tag("style", _style()),
    )
    header = tag("header", tag("h1", title), tag("p", subtitle))
    return "<!doctype html>\n" + tag("html", tag("head", head), tag("body", header, *body), lang="en")


@cache
def _style() -> Html:
    return Html(files(__package__).joinpath("style.css").read_text("utf-8"))
