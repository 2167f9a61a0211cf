"""The immutable model: its features, its PCA, its baseline, and where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np

from monitor.arrays import blocks
from monitor.config.model import ModelConfig
from monitor.detection.baseline import Baseline
from monitor.detection.statistics import RowStatistics
from monitor.errors import InputError
from monitor.pca.pca import Pca
from monitor.pca.projection import Projection
from monitor.schema.features import Features, Matrix
from monitor.schema.python_data import Data, as_array, as_matrix

Origin = Literal["fit", "refit", "import"]


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    origin: Origin
    source: str
    created: float  # seconds since 1970
    rows: int  # that the PCA was fitted on, stored ones included
    stored_rows: int = 0  # that a refit took from the targets
    wild_rows: int = 0  # kept out of the PCA, and not counted in `rows`
    parent: str | None = None
    ranges: dict[int, tuple[int, int]] = {}  # for each partition, the first offset and the one after the last
    solver: str
    scaling: str  # what was done, and why
    choice: str  # why this many components
    left_out: dict[str, str] = {}  # columns, each with the reason


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Rows are a 2-D array or list in the order of `features.names`, or named columns such as a DataFrame.

    NaN is a missing value: the training mean to a projection, and to the error what the rest of its row predicts.
    A single 1-D row gives a single result.
    """

    features: Features
    pca: Pca
    gain: Matrix  # (k,): what scores are multiplied by to give projections; all ones unless whitened
    baseline: Baseline
    recipe: ModelConfig
    provenance: Provenance
    warnings: tuple[str, ...]
    sample_scores: Matrix  # (at most 1,000, at most 3): the leading scores of a seeded sample of training rows
    # The store sets these two. They are not in the artefact.
    version: str | None = None
    projections: Mapping[str, list[str] | str | None] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Model(version={self.version!r}, features={self.features.width}, k={self.k})"

    @property
    def k(self) -> int:
        return self.pca.k

    @property
    def components(self) -> Matrix:
        """(k, width): the kept axes in the scaled space, or in the landmarks' space for a kernel model."""
        return self.pca.components

    @property
    def explained_variance(self) -> Matrix:
        return self.pca.eigenvalues[: self.k]

    @property
    def explained_variance_ratio(self) -> Matrix:
        return self.pca.shares[: self.k]

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.pca, self.gain)

    @cached_property
    def statistics(self) -> RowStatistics:
        """Measures rows, and imputes their gaps as the detector does."""
        return RowStatistics(self.pca, not self.features.numbers)

    def transform(self, rows: Data) -> Matrix:
        """(n, k) projections: float32 for float32 rows, and otherwise float64."""
        values = as_matrix(rows, self.features)
        with np.errstate(invalid="ignore", over="ignore"):
            projected = _finite(self._projection(values if values.ndim == 2 else values[None]))
        return projected if values.ndim == 2 else projected[0]

    def inverse_transform(self, projections: Data) -> Matrix:
        """(n, width) rows that have these projections; a learnt approximation for a kernel model."""
        values = as_array(projections, self.k, "components")
        return self.pca.restore(_finite(np.atleast_2d(values)) / self.gain).reshape(
            *values.shape[:-1], len(self.pca.mean)
        )

    def reconstruction_error(self, rows: Data) -> Matrix:
        """(n,) squared lengths of the residuals, in the scaled space or the kernel's feature space."""
        values = as_matrix(rows, self.features)
        matrix = np.atleast_2d(values)
        errors = np.empty(len(matrix))
        with np.errstate(invalid="ignore", over="ignore"):
            for block in blocks(*matrix.shape):
                errors[block] = self.pca.errors(matrix[block])
        _finite(errors)
        if np.isnan(matrix.min(initial=0)):
            holed = np.flatnonzero(np.isnan(matrix).any(axis=1))
            for block in blocks(len(holed), matrix.shape[1]):
                errors[holed[block]] = self.statistics.measure(matrix[holed[block]])[0]
        return errors.reshape(values.shape[:-1])


def _finite(results: Matrix) -> Matrix:
    if np.count_nonzero(finite := np.isfinite(results)) < finite.size:
        raise InputError(f"row {np.argwhere(~finite)[0, 0]} holds a value that is not finite, or is too large")
    return results
