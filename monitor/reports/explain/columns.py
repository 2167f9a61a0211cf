"""Each column of the valid rows, beside what it was in training."""

from functools import cached_property

import numpy as np

from monitor.arrays import Array
from monitor.model.model import Model
from monitor.reports.explain.histograms import Binned
from monitor.reports.explain.result import Difference, MeanAndSd
from monitor.reports.training import training_missing, training_moments, training_quantiles
from monitor.schema.rows import Rows

_LEVELS = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
_LEAST_EARLIER = 200  # rows
_LEAST_DISTANCE = 0.1
_MOST_DIFFERENCES = 5


class Columns:
    """`incident` is a span of the rows, and those `earlier` are normal."""

    def __init__(self, model: Model, rows: Rows, incident: slice, earlier: slice) -> None:
        self._model, self._rows, self._incident, self._earlier = model, rows, incident, earlier

    @cached_property
    def errors(self) -> Array:
        return self._model.reconstruction_error(self._rows.values)

    def binned_errors(self) -> Binned:
        return Binned.of_numbers(self.errors, *_quantiles(self._model.baseline.sample_errors))

    def binned(self, name: str) -> Binned | None:
        """None for a vector."""
        model = self._model
        if name in self._rows.categories:
            mix, missing = model.baseline.category_shares(name), training_missing(model, name)
            return Binned.of_categories(self._rows.categories[name], mix, self._incident, missing)
        if (values := self._numbers(name)) is None:
            return None
        quantiles = training_quantiles(model, name)
        if not quantiles and len(earlier := _present(values[self._earlier])) >= _LEAST_EARLIER:
            quantiles = _quantiles(earlier)
        if quantiles:
            return Binned.of_numbers(values, *quantiles, training_missing(model, name))
        mean, deviation = self._moments[name]
        return Binned.of_numbers(values, np.unique(mean + deviation * np.arange(-3, 4)), None)

    def moments(self, name: str, span: slice) -> tuple[MeanAndSd | None, MeanAndSd | None]:
        """In training, and in the span."""
        if (values := self._numbers(name)) is None:
            return None, None
        values = _present(values[span])
        after = MeanAndSd(float(values.mean()), float(values.std())) if len(values) else None
        return MeanAndSd(*self._moments[name]), after

    def differences(self) -> tuple[Difference, ...]:
        """The named columns whose histograms are furthest from training's, whatever the control limits allow."""
        features, span = self._model.features, self._incident
        outputs = (name for name in self._rows.outputs if name in self._moments)  # a fit on few rows records none
        names = (*features.numbers, *self._rows.categories, *outputs)
        distances = {name: binned.moved(span) for name in names if (binned := self.binned(name))}
        least = _LEAST_DISTANCE + (span.stop - span.start) ** -0.5  # few rows differ by chance
        furthest = sorted(distances, key=distances.__getitem__, reverse=True)[:_MOST_DIFFERENCES]
        return tuple(
            Difference(name, distances[name], binned.histogram(span), *self.moments(name, span))
            for name in furthest
            if distances[name] >= least and (binned := self.binned(name))
        )

    @cached_property
    def _moments(self) -> dict[str, tuple[float, float]]:
        return training_moments(self._model)

    def _numbers(self, name: str) -> Array | None:
        names = self._model.features.names
        return self._rows.values[:, names.index(name)] if name in names else self._rows.outputs.get(name)


def _present(values: Array) -> Array:
    return values[~np.isnan(values)]


def _quantiles(values: Array) -> tuple[Array, Array]:
    """Edges, and the share of the values under each."""
    edges = np.unique(np.quantile(values, _LEVELS, method="nearest"))
    return edges, np.sort(values).searchsorted(edges) / len(values)
