"""The manual names everything that the product has, and its links lead somewhere."""

import re
import subprocess
import tomllib

import msgspec
import pytest
import typer.main

from monitor.cli.main import app
from monitor.config.root import Config
from monitor.daemon.metrics.declared import METRICS
from tests.services.tools import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
MANUAL = "\n".join(page.read_text() for page in PAGES)


def keys(kind):
    for inner in (*getattr(kind, "types", ()), *filter(None, [getattr(kind, "item_type", None)])):
        yield from keys(inner)
    for field in getattr(kind, "fields", ()):
        yield field.name
        yield from keys(field.type)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_config_key_is_documented():
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.DOTALL))
    assert not set(keys(msgspec.inspect.type_info(Config))) - set(re.findall(r"\w+", code))


def test_every_command_is_documented():
    page = (ROOT / "docs/commands.md").read_text()
    assert not [name for name in typer.main.get_command(app).commands if not re.search(f"`{name}[ `]", page)]


def test_the_metrics_page_lists_exactly_the_declared_metrics():
    rows = re.findall(r"(?m)^\| `(driftmon_\w+)` \| (\w+) \|(.*?)\|", (ROOT / "docs/metrics.md").read_text())
    listed = {name: (kind, tuple(re.findall(r"\w+", labels))) for name, kind, labels in rows}
    assert listed == {name: (declared.kind, declared.labels) for name, declared in METRICS.items()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_make_targets_that_the_manual_names_exist():
    targets = set(re.findall(r"(?m)(?:`|^)make ([a-z-]+)", MANUAL))
    assert "test" in targets
    subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)


def test_the_images_the_chart_and_the_changelog_name_the_release():
    release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    text = MANUAL + "".join(path.read_text() for path in (ROOT / "deploy").rglob("*.yaml"))
    assert set(re.findall(r"(?m)(?:driftmon:|^version: |^appVersion: )(\d+\.\d+\.\d+)", text)) == {release}
    assert f"\n## {release}" in (ROOT / "CHANGELOG.md").read_text()
