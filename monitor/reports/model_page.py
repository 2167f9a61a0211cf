"""The page that `driftmon report` writes."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.detection.verdict import Reading
from monitor.model.model import Model
from monitor.model.sensitivity import error_limit, sensitivity
from monitor.pca.compare import principal_angles
from monitor.reports.charts import Axis, Chart, format_number, score_map
from monitor.reports.decision import Decision, decision_card, origin_card
from monitor.reports.html import Html, answer, card, facts, faint, join, page, row, table, tag, unbroken, utc
from monitor.reports.training import training_moments
from monitor.store.status import VersionOrigin
from monitor.wording import listed, percent

_SHOWN_COMPONENTS = 6
_SHOWN_LOADINGS = 5
_SHOWN_MOVES = 10
# The least move that is listed: in standard deviations, and in shares of rows.
_LEAST_SHIFT, _LEAST_SHARE = 0.2, 0.05


class Standing(NamedTuple):
    """What the store says of a version."""

    origin: VersionOrigin | None
    decision: Decision | None
    compared_with: Model | None  # the anchor while a decision is open, and otherwise the parent
    command_options: str  # that make a command act on this store


def model_report(model: Model, standing: Standing, window: WindowConfig, detect: DetectConfig) -> str:
    other = standing.compared_with
    origin, reach = model.provenance, sensitivity(model, window, detect)
    blind = f"Cannot see a 3 SD shift in: {listed(reach.blind)}" if reach.blind else None
    warnings = [tag("p", warning) for warning in model.warnings]
    return page(
        f"driftmon model {model.version}",
        f"Made by {origin.origin} from {origin.source}, {utc(origin.created)}.",
        row(
            origin_card(str(model.version), standing.origin) if standing.origin else None,
            decision_card(standing.decision, standing.command_options) if standing.decision else None,
        ),
        row(card(f"What moved since {other.version}", _moved(model, other))) if other else None,
        row(
            answer("Components", f"{model.k:,} of {len(model.pca.axes[0]):,}", origin.choice),
            answer("Variance kept", f"{model.explained_variance_ratio.sum():.1%}", origin.scaling),
            answer("Training rows", f"{origin.rows:,}", f"{origin.wild_rows:,} outliers were left out"),
            answer("Smallest rise seen", f"{reach.rise:.0%}", f"of the error, in windows of {window.rows:,}", blind),
            least=220,
        ),
        row(card("Warnings", *warnings)) if warnings else None,
        row(
            card("Scree", _scree(model)),
            card("Cumulative variance", _cumulative(model)),
            card(
                "Scores of training rows",
                score_map([("", "value", model.sample_scores)], "A sample of them, on the leading components"),
            ),
            card("Error of held-out rows", _errors(model, error_limit(model, window, detect), window)),
            card("Largest loadings", _loadings(model)),
            card(f"Principal angles to {other.version}", _angles(model, other)) if other else None,
        ),
        row(card("Provenance", _provenance(model))),
    )


def _moved(model: Model, earlier: Model) -> Html:
    """Between the rows that each was fitted on."""
    moves: list[tuple[float, str, str]] = []
    before, after = training_moments(earlier), training_moments(model)
    for name in (*model.features.numbers, *model.features.outputs):
        (mean, sd), (old_mean, old_sd) = after.get(name, (0, 0)), before.get(name, (0, 0))
        if (size := max(abs(mean - old_mean), abs(sd - old_sd)) / (old_sd or sd or 1)) >= _LEAST_SHIFT:
            figures = (format_number(value, 4) for value in (old_mean, mean, old_sd, sd))
            moves.append((size, name, "mean {} → {}; standard deviation {} → {}".format(*figures)))
    for name in set(model.features.categories) & set(earlier.features.categories):
        old, new = earlier.baseline.category_shares(name), model.baseline.category_shares(name)
        for value in old | new:
            was, now = old.get(value, 0), new.get(value, 0)
            if (size := abs(now - was)) >= _LEAST_SHARE:
                text = f"{value}: {percent(was)} → {percent(now)} of rows"
                moves.append((size * _LEAST_SHIFT / _LEAST_SHARE, name, text))
    listing = [(name, text) for _, name, text in sorted(moves, reverse=True)[:_SHOWN_MOVES]]
    hint = faint("The ", tag("code", "explain"), " command compares recent rows with the anchor, and groups vectors.")
    return join(facts(listing) if listing else tag("p", "No named feature's mean, spread or mix moved much."), hint)


def _component_axis(count: int) -> Axis:
    return Axis(0.5, count + 0.5, "component", whole=True)


def _scree(model: Model) -> Html:
    eigenvalues = model.pca.eigenvalues[: max(3 * model.k, 30)].tolist()
    chart = Chart(_component_axis(len(eigenvalues)), Axis.covering(eigenvalues, "eigenvalue"))
    for i, value in enumerate(eigenvalues, 1):
        chart.bar(i - 0.42, i + 0.42, value, *(("kept", "value") if i <= model.k else ("discarded", "muted")))
    return chart.render("The eigenvalue of each component")


def _cumulative(model: Model) -> Html:
    shares = np.cumsum(model.pca.shares).tolist()
    chart = Chart(_component_axis(len(shares)), Axis(0, 1, "share of the variance", text="{:.0%}".format))
    chart.line(range(1, len(shares) + 1), shares, "", "value")
    chart.marker(model.k, f"k = {model.k}")
    return chart.render("The share of the variance that the first components carry")


def _errors(model: Model, error: Reading, window: WindowConfig) -> Html:
    baseline, limit = error.baseline, error.limit
    errors = model.baseline.sample_errors
    top = max(float(np.quantile(errors, 0.995)), limit) * 1.1
    counts, edges = np.histogram(np.minimum(errors, top), bins=40, range=(0, top))
    shares = (counts / len(errors)).tolist()
    chart = Chart(Axis(0, top, "error of a row"), Axis(0, max(shares) * 1.1, "share of rows", text="{:.0%}".format))
    for start, stop, share in zip(edges[:-1].tolist(), edges[1:].tolist(), shares, strict=True):
        chart.bar(start, stop, share, "", "value")
    chart.line([baseline] * 2, [0, 1], f"baseline {format_number(baseline)}", "muted", dashed=True)
    chart.line(
        [limit] * 2,
        [0, 1],
        f"limit {format_number(limit)}, for the mean of {window.rows:,} rows",
        "drifted",
        dashed=True,
    )
    return chart.render("The distribution of the error, with the baseline and the limit")


def _loadings(model: Model) -> Html:
    if model.pca.kernel:
        return tag("p", "A kernel model's axes lie in the space of its landmarks, so features have no loadings.")
    names, cells = model.features.names, []
    for i, axis in enumerate(model.components[:_SHOWN_COMPONENTS]):
        largest = np.argsort(-np.abs(axis))[:_SHOWN_LOADINGS]
        loadings = join(
            *(join(names[j], " ", tag("span", f"{axis[j]:+.2f}", class_="faint unbroken"), "\u2003") for j in largest)
        )
        cells.append((unbroken(f"PC{i + 1}"), unbroken(f"{model.explained_variance_ratio[i]:.1%}"), loadings))
    return table(("", "Variance", "Features"), cells)


def _angles(model: Model, parent: Model) -> Html:
    angles = principal_angles(model.pca, parent.pca).tolist()
    chart = Chart(Axis(0.5, len(angles) + 0.5, "angle, smallest first", whole=True), Axis(0, 90, "degrees"))
    for i, angle in enumerate(angles, 1):
        chart.bar(i - 0.42, i + 0.42, angle, "", "value")
    note = f"0° is a direction that {parent.version} also has; 90° is a new one. The largest is {angles[-1]:.1f}°."
    return join(chart.render("The angles between this model's subspace and the earlier one's"), faint(note))


def _provenance(model: Model) -> Html:
    origin, recipe = model.provenance, model.recipe
    known = {
        "Source": origin.source,
        "Parent": origin.parent,
        "Offsets": ", ".join(f"partition {p}: {a:,} to {b - 1:,}" for p, (a, b) in sorted(origin.ranges.items())),
        "Stored rows mixed in": origin.stored_rows and f"{origin.stored_rows:,}",
        "Features": listed(model.features.names),
        "Categories": listed(model.features.categories),
        "Left out": "; ".join(f"{name}: {why}" for name, why in origin.left_out.items()),
        "Solver": origin.solver,
        "Recipe": ", ".join(f"{key}: {value}" for key, value in asdict(recipe).items() if value not in (None, ())),
    }
    return facts(known.items())
