"""The runbook as a page, so that the status page can link to it wherever it is served."""

import re
from functools import lru_cache
from importlib.resources import files

from monitor.reports.html import Html, page, row, tag
from monitor.wording import with_options


def runbook_link(section: str) -> Html:
    """`section` is a heading, such as an alert's name."""
    return tag("a", f"Runbook: {section}", href=f"runbook#{_anchor(section)}")


@lru_cache(4)
def runbook_page(command_options: str = "") -> str:
    from markdown_it import MarkdownIt

    text = files(__package__).joinpath("runbook.md").read_text("utf-8").removeprefix("# Runbook")
    text = re.sub(r"\[([^]]+)\]\((\w+\.md)[^)]*\)", r"\1 (docs/\2)", text)  # the other pages are not served
    markup = MarkdownIt("js-default").render(with_options(text, command_options))
    markup = re.sub("<h2>(.*?)</h2>", lambda title: f'<h2 id="{_anchor(title[1])}">{title[1]}</h2>', markup)
    return page("driftmon runbook", "", row(tag("section", Html(markup), class_="prose")))


def _anchor(heading: str) -> str:
    return heading.lower().replace(" ", "-")
