"""The page that `driftmon report` writes."""

import numpy as np
from msgspec.structs import asdict

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.model.model import Model
from monitor.model.sensitivity import Sensitivity, sensitivity
from monitor.pca.compare import principal_angles
from monitor.reports.charts import Axis, Chart, format_number
from monitor.reports.html import Html, answer, card, join, page, row, table, tag, time_tag
from monitor.wording import listed

_SHOWN_COMPONENTS = 6
_SHOWN_LOADINGS = 5


def model_report(model: Model, parent: Model | None, window: WindowConfig, detect: DetectConfig) -> str:
    origin, reach = model.provenance, sensitivity(model, window, detect)
    blind = f"Cannot see a 3 SD shift in: {listed(reach.blind)}" if reach.blind else None
    warnings = [tag("p", warning) for warning in model.warnings]
    return page(
        f"driftmon model {model.version}",
        f"Made by {origin.origin} from {origin.source}, {time_tag(origin.created)}.",
        row(
            answer("Components", f"{model.k:,} of {len(model.pca.axes[0]):,}", origin.choice),
            answer("Variance kept", f"{model.explained_variance_ratio.sum():.1%}", origin.scaling),
            answer("Training rows", f"{origin.rows:,}", f"{origin.wild_rows:,} wild rows were left out"),
            answer("Smallest rise seen", f"{reach.rise:.0%}", f"of the error, in windows of {window.rows:,}", blind),
            least=220,
        ),
        row(card("Warnings", *warnings)) if warnings else None,
        row(
            card("Scree", _scree(model)),
            card("Cumulative variance", _cumulative(model)),
            card("Scores of training rows", _scores(model)),
            card("Error of held-out rows", _errors(model, reach, window)),
            card("Largest loadings", _loadings(model)),
            card("Principal angles to the parent", _angles(model, parent)),
        ),
        row(card("Provenance", _provenance(model))),
    )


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


def _scores(model: Model) -> Html:
    scores = model.sample_scores
    x, y = scores[:, :2].T if scores.shape[1] > 1 else (np.arange(len(scores)), scores[:, 0])
    labels = ("PC1", "PC2") if scores.shape[1] > 1 else ("sampled row", "PC1")
    chart = Chart(*(Axis(float(v.min()), float(v.max()), label) for v, label in zip((x, y), labels, strict=True)))
    chart.dots(x.tolist(), y.tolist(), "value")
    return chart.render("A sample of training rows on the leading components")


def _errors(model: Model, reach: Sensitivity, window: WindowConfig) -> Html:
    levels = model.baseline.levels
    baseline = float(levels.mean[0])
    limit = baseline * (1 + reach.rise)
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
        loadings = join(*(join(names[j], tag("span", f"\u00a0{axis[j]:+.2f}\u2003", class_="faint")) for j in largest))
        cells.append((f"PC{i + 1}", f"{model.explained_variance_ratio[i]:.1%}", loadings))
    return table(("", "Variance", "Features"), cells)


def _angles(model: Model, parent: Model | None) -> Html:
    if parent is None:
        return tag("p", "This version is not a refit, so it has no parent.")
    angles = principal_angles(model.pca, parent.pca).tolist()
    chart = Chart(Axis(0.5, len(angles) + 0.5, "angle, smallest first", whole=True), Axis(0, 90, "degrees"))
    for i, angle in enumerate(angles, 1):
        chart.bar(i - 0.42, i + 0.42, angle, "", "value")
    note = f"0° is a direction that {parent.version} also has; 90° is a new one. The largest is {angles[-1]:.1f}°."
    return join(
        chart.render("The angles between this model's subspace and its parent's"), tag("p", note, class_="faint")
    )


def _provenance(model: Model) -> Html:
    origin, recipe = model.provenance, model.recipe
    facts = {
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
    return table((), [fact for fact in facts.items() if fact[1]])
