"""SPE, T² and the whitened residual as weighted sums of a row's squared scores."""

from dataclasses import dataclass

import numpy as np
from msgspec import field

from monitor.arrays import Array, Mask
from monitor.detection.stored import Stored
from monitor.pca.pca import NO_BAND, Pca

# From this many axes on, the matrix product is most of a row's cost, and alike axes are measured together.
_POOLED_FROM = 192
_POOLED_FACTOR = 4.0  # so no axis's weight is off by more than a factor of about two


@dataclass(frozen=True, eq=False)
class QuadraticForms:
    """statistics = weights @ (axes @ row)² + rest * |row|², for a scaled row."""

    axes: list[Array]  # (m, width) when stacked
    weights: Array  # (3, m)
    rest: Array  # (3,)


class Whitening(Stored, frozen=True):
    """How each axis is weighted in `t2` and `residual`. The defaults give the textbook statistics."""

    band: tuple[int, int] = field(default=NO_BAND, name="band")  # the axes that share one variance
    # Shrinkage: squared scores along these directions, each (m, width), are taken off `t2` and off `residual`.
    kept: Array | None = field(default=None, name="kept")
    discarded: Array | None = field(default=None, name="discarded")
    # Added to each discarded eigenvalue, as a share of their mean. It bounds the condition number near 1,000 x width.
    ridge: float = field(default=1e-3, name="ridge")
    # An error below this share of the total variance is rounding: float32's epsilon, squared, over 70,000 terms.
    rounding: float = field(default=1e-9, name="rounding")

    def floors(self, pca: Pca) -> Array:
        """The least that each statistic counts for. What lies below is rounding."""
        return np.array([max(self.rounding * pca.total_variance, 1e-100), 1e-6, 1e-2])

    def variances(self, pca: Pca) -> Array:
        """What each listed axis is whitened by, and last the directions that are not listed."""
        count, width = len(pca.eigenvalues), pca.axes.shape[1]
        unlisted = max(pca.total_variance - float(pca.eigenvalues.sum()), 0)
        result: Array = np.append(pca.eigenvalues, unlisted / max(width - count, 1)) + self.floors(pca)[0]
        result[pca.k :] += self.ridge * (pca.eigenvalues[pca.k :].sum() + unlisted) / max(width - pca.k, 1)
        if (band := self._band(pca)) != NO_BAND:
            result[slice(*band)] = result[slice(*band)].mean()
        return result

    def forms(self, pca: Pca) -> QuadraticForms:
        count, axes = len(pca.eigenvalues), [pca.axes]
        weights = _weights(np.arange(count + 1) < pca.k, self.variances(pca))
        listed, rest = np.arange(count), weights[:, count] * (not _complete(pca))
        if (band := self._band(pca)) != NO_BAND:
            listed, rest = np.delete(listed, slice(*band)), weights[:, band[0]]
            axes = axes if band == pca.omitted else [pca.axes[: band[0]], pca.axes[band[1] :]]
        columns = [weights[:, listed] - rest[:, None]]
        for statistic, directions in enumerate((self.kept, self.discarded), start=1):
            if directions is not None and len(directions):
                axes.append(directions)
                columns.append(-np.eye(3)[:, [statistic] * len(directions)])
        return QuadraticForms(axes, np.hstack(columns), rest)

    def flattest_band(self, pca: Pca, fewest: int = _POOLED_FROM, factor: float = _POOLED_FACTOR) -> tuple[int, int]:
        """On a wide model, the longest run of alike axes that are all kept or all discarded.

        They can share one weight. Their squared scores then add up to what the other axes leave of a row's length, so
        they drop out of the matrix product.
        """
        count, spectrum = len(pca.eigenvalues), self.variances(pca)[:-1]
        if count < fewest or not _complete(pca):
            return NO_BAND
        stops = np.empty(count, dtype=int)
        for start, stop in ((0, pca.k), (pca.k, count)):
            falling = spectrum[start:stop]
            stops[start:stop] = start + np.searchsorted(-falling, -falling / factor)
        # The band is found by subtraction, so it must be large beside the rounding of a row's length.
        best = int(np.argmax((stops - np.arange(count)) * (spectrum > 1e-3 * spectrum.mean())))
        return (best, int(stops[best])) if stops[best] > best + 1 else NO_BAND

    def _band(self, pca: Pca) -> tuple[int, int]:
        if pca.omitted != NO_BAND:
            return pca.omitted
        return self.band if _complete(pca) else NO_BAND


TEXTBOOK = Whitening()


def _complete(pca: Pca) -> bool:
    return pca.kernel is None and len(pca.eigenvalues) == len(pca.mean)


def _weights(kept: Mask, spectrum: Array) -> Array:
    return np.stack([~kept, kept / spectrum, ~kept / spectrum])
