"""The signals. A new one is a subclass of `base.Signal` in a file of its own, listed here."""

from monitor.detection.signals import (
    category,
    category_mix,
    clusters,
    distribution,
    duplicates,
    norm,
    outliers,
    relation,
    segments,
    serial,
    spread,
    window_mean,
)
from monitor.detection.signals.base import Signal

# In the order of readings. Faults are asked for from the last to the first, so the most specific signatures go last.
SIGNALS: tuple[type[Signal], ...] = (
    window_mean.Error,
    window_mean.T2,
    window_mean.Residual,
    segments.Segments,
    outliers.Outliers,
    clusters.Clusters,
    category.Category,
    category_mix.CategoryMix,
    distribution.OutputDistribution,
    distribution.Distribution,
    spread.Spread,
    serial.Serial,
    relation.Relations,
    duplicates.Duplicates,
    norm.Norm,
)
TITLES = {signal.name: signal.title for signal in SIGNALS}
