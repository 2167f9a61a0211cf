"""Reconstruction-based contributions (Alcala and Qin): which features a rise in the row statistics comes from."""

from collections.abc import Collection, Iterator
from weakref import WeakKeyDictionary

import numpy as np

from monitor.arrays import Array, squared_lengths
from monitor.detection.columns import wide_vectors
from monitor.detection.signals.base import Suspect
from monitor.detection.window import Window

_ROWS = 256
_SHOW_SPREAD = 8  # rows
# A feature has moved if its squared shift and change of spread come to this: a quarter of a standard deviation.
_MOVED = 0.0625
# One value of a wide vector is named if it has this share of the vector's contributions. In a new topic none has 5%.
_DOMINANT = 0.2
# Several signals ask about the same window. Holding it would keep its model alive after the pin has moved.
_EXCESSES = WeakKeyDictionary[Window, Array]()


def contributions(window: Window, named: Collection[str], vectors: str = "is unlike training") -> Iterator[Suspect]:
    """`vectors` is what to say of a wide vector, whose single values mean nothing to a reader."""
    names, (shift, spread, _) = window.features.names, window.movement
    moved = shift**2 + (spread - 1) ** 2 * (window.present >= _SHOW_SPREAD)
    # Correlated features can be equally far from their predictions. Of those, the one that moved is to blame.
    if window not in _EXCESSES:
        _EXCESSES[window] = _excess(window)
    weight = _EXCESSES[window] * (0.05 + moved / (1 + moved))
    top = float(weight.max())
    for name, span in wide_vectors(window.features).items():
        whole = float(weight[span].sum())
        # Values that barely varied in training dominate any change of the whole vector, such as a new encoder.
        single = weight[span] >= _DOMINANT * whole if np.median(moved[span]) < _MOVED else np.zeros(1, bool)
        if whole >= top and not single.any():
            yield Suspect(name, float(moved[span].sum()), f"{name} {vectors}", 0)
            top = whole
        weight[span] *= single
    if known := set(named).intersection(names):
        # A guilty feature disturbs the residuals of its neighbours, so only a worse one is added.
        guilty = (moved > 8 * _MOVED) & (weight > 2 * max(weight[names.index(name)] for name in known))
        guilty &= weight > top / 3
    elif not (guilty := (moved > _MOVED) & (weight > top / 20)).any():
        guilty = (weight == top) & (top > 0)
    for i in np.flatnonzero(guilty)[np.argsort(-weight[guilty], kind="stable")][:10].tolist():
        yield Suspect(names[i], float(weight[i] / top * max(moved[guilty].max(), _MOVED)), _describe(window, i))


def _excess(window: Window) -> Array:
    """Each feature's mean squared conditional residual, beyond the 1 that is normal."""
    statistics, profile, values = window.statistics, window.profile, window.sample[0].values
    scaled, gaps = statistics.scaled(values[:: -(-len(values) // _ROWS)])
    statistics.impute(scaled, gaps)
    # After a refit that took in stored rows, the live rows' mean is not the model's.
    scaled -= profile.mean.astype(scaled.dtype)
    if statistics.pca.kernel:
        residuals = scaled / np.where(profile.deviation > 0, profile.deviation, 1)
    else:
        residuals = statistics.conditional_residuals(scaled).astype(np.float64)
    # A few wild rows count for no more than the farthest of the others.
    sizes = squared_lengths(residuals) + 1e-9
    shares = np.minimum(np.quantile(sizes, 0.99, method="lower") / sizes, 1) / len(sizes)
    squared_mean = (shares @ residuals) ** 2
    variance = shares @ residuals**2 - squared_mean
    excess: Array = squared_mean + np.maximum(variance - 1 - 2 * np.sqrt(2 / len(sizes)), 0)
    return excess


def _describe(window: Window, i: int) -> str:
    name, pca, profile = window.features.names[i], window.statistics.pca, window.profile
    shift, spread, _ = window.movement[:, i]
    if pca.constant[i]:
        values = window.sample[0].values[:, i]
        farthest = values[np.nan_to_num(np.abs(values - pca.mean[i])).argmax()]
        return f"{name} was always {pca.mean[i]:g}, and now reaches {farthest:g}"
    if shift**2 + (spread - 1) ** 2 <= _MOVED:
        return f"{name} no longer agrees with the other features"
    if abs(shift) >= abs(spread - 1) or window.present[i] < _SHOW_SPREAD:
        now, then = (pca.mean[i] + mean[i] * pca.scale[i] for mean in (window.mean, profile.mean))
        return f"{name} averages {now:.4g} ({shift:+.2g} SD); it was {then:.4g}"
    now, then = (deviation[i] * pca.scale[i] for deviation in (window.deviation, profile.deviation))
    return f"{name} has a standard deviation of {now:.3g}; it was {then:.3g}"
