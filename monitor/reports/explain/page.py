"""The page that `driftmon explain --html` writes."""

from collections.abc import Sequence

import numpy as np

from monitor.arrays import sample
from monitor.model.model import Model
from monitor.reports.charts import score_map
from monitor.reports.explain import text
from monitor.reports.explain.analysis import Analysis
from monitor.reports.explain.result import Bin, Difference, FeatureChange, Group
from monitor.reports.html import Html, answer, card, facts, faint, join, page, row, tag
from monitor.wording import percent

_MAPPED_ROWS = 600
_MAPPED_MEMBERS = 200
_GROUP_TONES = ("drifted", "broken", "shifted", "healthy")


def explanation_page(analysis: Analysis, model: Model, source: str) -> str:
    found = analysis.explanation
    names = [change.feature for change in found.features]
    segments = [tag("p", text.describe_segment(segment)) for segment in found.segments]
    return page(
        "driftmon explain",
        f"{source}. {text.headline(found)}",
        row(
            answer(f"Against {found.version}", found.finding, *found.faults, tone=found.finding),
            answer("Since when?", text.moment(found.began), text.timing(found)) if found.began else None,
            answer("Which features?", ", ".join(names[:3]) or "none", len(names) > 3 and f"And {len(names) - 3} more."),
            least=220,
        ),
        row(card("Segments that carry the change", *segments) if segments else None),
        row(*(_group(number, group) for number, group in enumerate(found.groups, 1))),
        row(*map(_feature, found.features)),
        row(card("Within the limits", tag("p", text.WITHIN_LIMITS))) if found.differences else None,
        row(*map(_difference, found.differences)),
        row(card("Old and new rows", _map(analysis, model)), card("Error of single rows", _histogram(found.errors)))
        if found.errors
        else None,
    )


def _feature(change: FeatureChange) -> Html:
    figures = map(faint, text.feature_figures(change))
    return tag("section", tag("h3", change.feature), tag("p", change.detail), *figures, _histogram(change.histogram))


def _difference(found: Difference) -> Html:
    words = tag("p", text.describe_difference(found)), *map(faint, text.moments(found))
    return tag("section", tag("h3", found.feature), *words, _histogram(found.histogram))


def _group(number: int, group: Group) -> Html:
    examples = [(text.where(each), text.shown_fields(each)) for each in group.examples]
    shown = facts(examples) if any(fields for _, fields in examples) else faint("; ".join(at for at, _ in examples))
    return card(f"Group {number}", tag("h3", text.describe_group(group)), shown)


def _histogram(bins: Sequence[Bin]) -> Html | None:
    """Bars lie on their sides, which leaves room for labels of any length."""
    if not bins:
        return None
    most = max(max(each.before or 0, each.after) for each in bins)

    def bar(share: float | None, tone: str) -> Html | None:
        if share is None:
            return None
        return tag("div", percent(share), class_=f"bar {tone}", style=f"--share:{share / most:.3f}")

    bars = facts((each.label, join(bar(each.before, "muted"), bar(each.after, "value"))) for each in bins)
    before = tag("span", "before", class_="muted") if bins[0].before is not None else None
    legend = tag("div", before, tag("span", "now", class_="value"), class_="legend")
    return tag("div", legend, bars, class_="histogram")


def _map(analysis: Analysis, model: Model) -> Html:
    values, shown = analysis.values, analysis.members[: len(_GROUP_TONES)]
    others = np.setdiff1d(np.arange(len(values)), np.concatenate([np.empty(0, np.intp), *shown]))
    layers = [
        ("training", "muted", sample(model.sample_scores, _MAPPED_ROWS)),
        ("now", "value", model.pca.scores(values[others[:: len(others) // _MAPPED_ROWS + 1]])),
    ]
    for number, (rows, tone) in enumerate(zip(shown, _GROUP_TONES, strict=False), 1):
        layers.append((f"group {number}", tone, model.pca.scores(values[rows[:: len(rows) // _MAPPED_MEMBERS + 1]])))
    return score_map(layers, "Training rows and the incident's rows, on the model's leading components")
