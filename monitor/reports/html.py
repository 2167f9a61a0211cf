"""Markup in which everything but other markup is escaped, so that users' text stays text."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files

# Hebrew, Arabic and the other right-to-left scripts, with the spaces and underscores between their words.
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RIGHT_TO_LEFT_RUN = re.compile(f"[{_RIGHT_TO_LEFT}](?:[ _\u200c]*[{_RIGHT_TO_LEFT}])*")
_DIRECTION_CONTROLS = re.compile("[\u200e\u200f\u202a-\u202e\u2066-\u2069]")


class Html(str):
    __slots__ = ()


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """Children that are None are left out. Write `class_` for `class`, and `text_anchor` for `text-anchor`."""
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(v))}"' for key, v in attributes.items())
    return Html(f"<{name}{pairs}>{join(*children)}</{name}>")


def join(*parts: object) -> Html:
    return Html("".join(part if isinstance(part, Html) else _text(str(part)) for part in parts if part is not None))


def _text(text: str) -> str:
    """A right-to-left name is isolated, or it would reorder the numbers and the names beside it."""
    return _RIGHT_TO_LEFT_RUN.sub("\u2067\\g<0>\u2069", _DIRECTION_CONTROLS.sub("", escape(text)))


def card(title: str, *children: object) -> Html:
    return tag("section", tag("h2", title), *children)


def answer(question: str, headline: object, *details: object, tone: str = "") -> Html:
    lines = (faint(detail) for detail in details if detail)
    return card(question, tag("div", headline, class_=f"answer {tone}"), *lines)


def row(*cards: Html | None, least: int = 440) -> Html | None:
    """Cards side by side, each at least this many pixels wide."""
    return tag("div", *cards, class_="row", style=f"--least:{least}px") if any(cards) else None


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """Cells wrap anywhere, so that no name can push another column out of view. Wrap a short one in `unbroken`."""
    head = tag("tr", *(tag("th", name) for name in header)) if header else None
    return tag("table", head, *(tag("tr", *(tag("td", cell) for cell in cells)) for cells in rows))


def facts(pairs: Iterable[tuple[str, object]]) -> Html:
    """Labels and their values. Those with no value are left out."""
    return tag("dl", *(join(tag("dt", label), tag("dd", value)) for label, value in pairs if value))


def unbroken(text: object) -> Html:
    return tag("span", text, class_="unbroken")


def faint(*text: object) -> Html:
    return tag("p", *text, class_="faint")


def toned(text: str, tone: str | None = None) -> Html:
    """With no tone, the text is a state."""
    return tag("span", text, class_=f"toned {text if tone is None else tone}")


def utc(epoch: float, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime(pattern)


def page(title: str, subtitle: str, *body: Html | None, refresh: bool = False) -> str:
    head = join(
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html('<link rel="icon" href="data:,">'),
        tag("title", title),
        tag("style", _asset("style.css")),
        tag("script", _asset("refresh.js")) if refresh else None,
    )
    unanswered = tag("aside", "The watcher does not answer, so this page is out of date.") if refresh else None
    main = tag("main", tag("header", tag("h1", title), tag("p", subtitle)), *body)
    return "<!doctype html>\n" + tag("html", tag("head", head), tag("body", unanswered, main), lang="en")


@cache
def _asset(name: str) -> Html:
    return Html(files(__package__).joinpath(name).read_text("utf-8"))


CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; "
    f"script-src 'sha256-{b64encode(sha256(_asset('refresh.js').encode()).digest()).decode()}'"
)
