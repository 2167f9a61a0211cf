"""From the signals that are over their limits to the faults and the blame of a verdict."""

from collections.abc import Iterable, Sequence

from monitor.detection.signals.base import Signal, Statistic, Suspect
from monitor.detection.verdict import Blame, Fault
from monitor.detection.window import Window

_MOST_FAULTS, _MOST_BLAMED = 50, 10
# These replace whole rows, and so move every feature at once.
_OF_WHOLE_ROWS = ("duplicates", "zero_vectors", "norm")
_REPEATS_TO_CAUSE = {"stuck": 0.9, "spike": 0.14}

Over = Sequence[tuple[Signal, Statistic]]


def explain(window: Window, over: Over, checked: Sequence[Fault]) -> tuple[tuple[Fault, ...], tuple[Blame, ...]]:
    """`checked` is what the data-quality checks found."""
    signatures = [fault for signal, statistic in reversed(over) for fault in signal.faults(window, statistic)]
    checked = [fault for fault in checked if not any(signal.excuses(fault, statistic) for signal, statistic in over)]
    absent = [fault for fault in checked if fault.kind in ("invalid", "missing")]
    if whole := [fault for fault in signatures if _explains_all(fault, [*checked, *signatures])]:
        faults = [*absent, *(fault for fault in whole if fault.kind == whole[0].kind)]
        return tuple(faults[:_MOST_FAULTS]), ()
    # One fault for each feature. A swap looks like two changes of units, so it comes before the checks.
    first: dict[tuple[str | None, bool], Fault] = {}
    for fault in sorted([*checked, *signatures], key=lambda fault: fault.kind != "swapped"):
        first.setdefault((fault.feature, fault.kind == "invalid"), fault)
    faults = sorted(first.values(), key=lambda fault: fault.kind == "duplicates")
    return tuple(faults[:_MOST_FAULTS]), _blame(window, over, faults)


def _explains_all(fault: Fault, faults: Sequence[Fault]) -> bool:
    """Columns that are stuck, or spike in more rows than repeat, are the cause of repeats and not their effect."""
    needs = max((_REPEATS_TO_CAUSE.get(other.kind, 0) for other in faults), default=0)
    return fault.kind in _OF_WHOLE_ROWS and (fault.kind != "duplicates" or fault.value >= needs)


def _blame(window: Window, over: Over, faults: Sequence[Fault]) -> tuple[Blame, ...]:
    """Signals that look at a feature directly speak first. The others add only what those leave unexplained."""
    faulty = {fault.feature: fault.detail for fault in faults if fault.feature}
    found: dict[str, tuple[str, Suspect]] = {}
    for signal, statistic in sorted(over, key=lambda pair: pair[0].indirection):
        for suspect in signal.suspects(window, statistic, faulty.keys() | found.keys()):
            found.setdefault(suspect.feature, (signal.name, suspect))
    ranked = sorted(found.values(), key=lambda pair: (pair[1].feature not in faulty, -pair[1].weight))
    return tuple(_blamed(window, ranked[:_MOST_BLAMED], faulty))


def _blamed(window: Window, ranked: Sequence[tuple[str, Suspect]], faulty: dict[str, str]) -> Iterable[Blame]:
    total, features = sum(suspect.weight for _, suspect in ranked) or 1, window.features
    for signal, (feature, weight, detail, shift) in ranked:
        figures = [shift or 0, 1, 0]
        if feature in features.categories:
            figures[2] = window.missing_categories[features.categories.index(feature)] / window.scored
        elif feature in features.names:
            figures = window.movement[:, features.names.index(feature)].tolist()
        contribution, *figures = (round(float(figure), 4) for figure in (weight / total, *figures))
        yield Blame(feature, contribution, figures[0], figures[1], figures[2], signal, faulty.get(feature, detail))
