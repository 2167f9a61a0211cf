"""Control limits for shares of a window's rows, which hold on ordered data as well as on shuffled.

A textbook test takes rows for independent and the training share for the truth, so any season or autocorrelation fails
it. Here a window's share must fail two likelihood-ratio tests (G-tests), both measured on contiguous training windows:

- against the training share, with the rows discounted by their overdispersion (quasi-likelihood);
- against the nearer end of an interval that holds all training windows, plus a margin.

On shuffled rows the overdispersion is 1 and the interval a point, and both are the textbook test.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.arrays import Array, Mask
from monitor.detection.cross_validation import folds
from monitor.detection.limits import at_size, normal_quantile, student_quantile
from monitor.detection.stored import Stored
from monitor.detection.window import SAMPLE_ROWS, even_sample

# Sampling alone takes the highest of some hundreds of windows this many standard errors out.
_CHANCE = 3.0
# The margin, as a share of how far training windows went: this, and this again over the root of their number.
_MARGIN, _THIN_MARGIN = 0.3, 1.0
# Each interval also widens by this many times the error with which training's past foretold its future.
_FORECAST_WEIGHT = 7.0
# No upper end is below this, so that a handful of odd rows in a thousand is no change.
_RAREST = 0.001
# Tests that are no mean over rows are only roughly binomial. Without this room, 1% of shuffled windows failed one.
SLACK = 0.025
_FEWEST_WINDOWS = 4
# A short training set has not shown its slow variation: this many rows double the overdispersion.
_SHORT_TRAINING = 1000
# Overdispersion is itself an estimate. It is widened by Student's t over the normal quantile, at this rate.
_STUDENT_RATE = 1e-4
# Bounds on the work for each window size.
_MOST_WINDOWS, _MOST_ROWS, _MOST_CELLS, _CELLS_AT_ONCE = 1024, 1 << 16, 1 << 22, 1 << 18


class Shares(NamedTuple):
    values: Array  # (windows, columns, tests)
    rows: Array  # (windows, columns): how many rows each is a share of


class Design(NamedTuple):
    """Each is a flag for every test of a column, or one for all."""

    rises: Mask | bool = True  # a rise is a change
    falls: Mask | bool = True
    alike: Mask | bool = True  # it moves with the column's level, and so shares the overdispersion of the others
    linear: Mask | bool = True  # a mean over rows, so that replicas' shares average to the topic's


@dataclass(frozen=True)
class Interval:
    """Each is (columns, tests)."""

    centre: Array
    low: Array
    high: Array
    dispersion: Array  # the variance of a window's share, over that of independent rows

    def __iter__(self) -> Iterator[Array]:
        return iter((self.centre, self.low, self.high, self.dispersion))

    @cached_property
    def hypotheses(self) -> tuple[Array, Array, Array]:
        """For the two G-tests, along a first axis: the least and the greatest share expected, and a row's worth."""
        least, greatest = _bounded(np.array([[self.low, self.centre], [self.high, np.maximum(self.centre, _RAREST)]]))
        return least, greatest, np.array([np.ones_like(self.dispersion), 1 / self.dispersion])


class ShareLimits(Stored, frozen=True):
    """Tables are (sizes, columns, tests), in float32."""

    rows: int = field(name="rows")  # that were measured
    sizes: NDArray[np.int64] = field(name="sizes")
    centre: Array = field(name="centre")
    low: Array = field(name="low")
    high: Array = field(name="high")
    dispersion: Array = field(name="dispersion")

    @classmethod
    def measure(cls, codes: NDArray[Any], shares: Callable[[NDArray[Any]], Shares], design: Design) -> Self:
        """`codes` has a row for each training row, in time order. `shares` takes windows of them, (m, size, ...)."""
        longest = max(len(codes) // _FEWEST_WINDOWS, 1)
        sizes = np.unique(np.minimum(4 ** np.arange(1, (longest.bit_length() + 3) // 2), longest))
        wander = _FORECAST_WEIGHT * _forecast_error(_windows(codes, max(len(codes) // 1000, 1), shares), design.alike)
        tables, shuffled = [], np.random.default_rng(0).permutation(len(codes))
        proven: Array = np.ones(1)
        for size in sizes.tolist():
            windows, separate = _windows(codes, size, shares), len(codes) / size
            centre = (windows.values * windows.rows[..., None]).sum(axis=0, dtype=float)
            centre /= np.maximum(windows.rows.sum(axis=0), 1)[:, None]
            dispersion, proven = _dispersion(windows, centre, separate, proven)
            dispersion = _pooled(dispersion, centre, design.alike) * (1 + _SHORT_TRAINING / len(codes))
            margin = 1 + _MARGIN + _THIN_MARGIN / separate**0.5
            low, high = _ends(centre, margin * _reach(windows, centre, dispersion, design.alike), wander)
            # Of a column that had no values, nothing is known.
            high = np.where(windows.rows.sum(axis=0)[:, None] > 0, np.maximum(high, _RAREST), 1)
            if not np.all(design.linear):
                # How often values repeat depends on the order of rows. Traffic that is better mixed is no change.
                mixed = shares(codes[np.resize(shuffled, (8, min(size, SAMPLE_ROWS)))]).values.mean(axis=0)
                wider = (
                    np.minimum(low, np.minimum(mixed, centre) - SLACK),
                    np.maximum(high, np.maximum(mixed, centre) + SLACK),
                )
                low, high = np.where(design.linear, [low, high], np.clip(wider, 0, 1))
            tables.append([centre, low, high, dispersion])
        centre, low, high, dispersion = np.stack(tables, axis=1).astype(np.float32)
        return cls(len(codes), sizes, centre, low * design.falls, np.where(design.rises, high, 1), dispersion)

    @property
    def _tables(self) -> Interval:
        return Interval(self.centre, self.low, self.high, self.dispersion)

    @property
    def longest(self) -> int:
        """The most rows that the sample of a training window had."""
        return min(int(self.sizes[-1]), SAMPLE_ROWS)

    def at(self, size: int) -> Interval:
        return self._at(size)

    @cached_property
    def _at(self) -> Callable[[int], Interval]:
        sizes, tables = self.sizes, self._tables
        return lru_cache(2)(lambda size: Interval(*(at_size(sizes, table, size) for table in tables)))

    def on(self, sizes: NDArray[np.int64]) -> Interval:
        """The tables at other sizes."""
        return Interval(*np.stack([list(self.at(size)) for size in sizes.tolist()], axis=1))

    def covering(self, other: "ShareLimits") -> Self:
        """With intervals that hold the other's too."""
        theirs = other.on(self.sizes)
        return replace(self, low=np.minimum(self.low, theirs.low), high=np.maximum(self.high, theirs.high))

    def at_least(self, anchor: "ShareLimits", factor: float) -> Self:
        """With each interval reaching `factor` times as far as the anchor's typically do in its column."""
        theirs = anchor.on(self.sizes)
        width = np.maximum(_angle(theirs.high) - _angle(np.maximum(theirs.centre, _RAREST)), 0)
        margin = factor * np.quantile(width, 0.75, axis=-1, keepdims=True)
        low, high = (_share(_angle(self.centre) + side * margin).astype(np.float32) for side in (-1, 1))
        dispersion = np.maximum(self.dispersion, theirs.dispersion, dtype=np.float32)
        return replace(self, low=np.minimum(self.low, low), high=np.maximum(self.high, high), dispersion=dispersion)

    def with_columns(self, chosen: Mask, other: "ShareLimits") -> Self:
        """With the other's limits for these columns."""
        pairs = zip(other.on(self.sizes), self._tables, strict=True)
        tables = (np.where(chosen[:, None], theirs, own).astype(np.float32) for theirs, own in pairs)
        return type(self)(self.rows, self.sizes, *tables)

    def weight(self, rows: Array, min_rise: float) -> Array:
        """How many rows' worth of evidence a share of this many is.

        The cap makes a change prove that it matters, however long the window: at the default `min_rise`, half the
        rows must become about 57%.
        """
        most = SAMPLE_ROWS * (0.1 / max(min_rise, 0.1)) ** 2
        weight: Array = np.minimum(rows * self.rows / (rows + self.rows), most)
        return weight


def z_scores(shares: Array, interval: Interval, weight: Array) -> Array:
    """The root of the lesser of each share's two G statistics; 0 inside its interval. There may be many windows."""
    least, greatest, worth = interval.hypotheses
    shares = np.atleast_2d(_bounded(shares))[..., None, :, :]
    each_row = _divergence(shares, np.minimum(np.maximum(shares, least), greatest)) * worth
    scores: Array = np.sqrt(np.maximum(each_row.min(axis=-3), 0) * (2 * weight))
    return scores


def crossed(shares: Array, interval: Interval, weight: Array, limit: float) -> Array:
    """For shares that are over the `limit`, the share at which each reaches it. By bisection."""
    inside, outside = np.clip(shares, interval.low, interval.high), shares
    for _ in range(10):
        middle = (inside + outside) / 2
        over = z_scores(middle, interval, weight) > limit
        inside, outside = np.where(over, inside, middle), np.where(over, middle, outside)
    return inside


def _windows(codes: NDArray[Any], size: int, shares: Callable[[NDArray[Any]], Shares]) -> Shares:
    """Of windows that cover the rows evenly, each sampled as a live one is."""
    kept = even_sample(size)
    cells = len(kept) * codes[0].size
    most = min(_MOST_WINDOWS, _MOST_ROWS // len(kept), max(_MOST_CELLS // cells, 16))
    starts = np.linspace(0, len(codes) - size, min((2 if size >= 64 else 1) * len(codes) // size, most)).astype(np.intp)
    step = max(_CELLS_AT_ONCE // cells, 1)
    parts = [shares(codes[starts[at : at + step, None] + kept]) for at in range(0, len(starts), step)]
    return Shares(*(np.concatenate(each, dtype=np.float32) for each in zip(*parts, strict=True)))


def _dispersion(windows: Shares, centre: Array, separate: float, proven: Array) -> tuple[Array, Array]:
    """The overdispersion to allow for, and the most that this size or a smaller one has `proven`.

    `separate` is how many of these windows fit into the rows without overlap. A few long windows often seem
    overdispersed by chance, which the many short ones then refute.
    """
    away, centre = windows.values - centre.astype(np.float32), centre.clip(_RAREST, 1 - _RAREST).astype(np.float32)
    away *= np.sqrt(windows.rows[..., None] / (centre * (1 - centre)))
    squares, lag = np.einsum("i...,i...->...", away, away), max(round(len(away) / separate), 1)
    memory = np.einsum("i...,i...->...", away[lag:], away[:-lag]) / (squares + 1e-30)
    separate = min(separate, len(away))
    ratio = squares / len(away) * separate / max(separate - 1, 1)
    proven = np.maximum(proven, ratio / (1 + 3 * np.sqrt(2 / separate)))
    freedom = np.maximum(1.2 * separate * (1 - memory**2) / (1 + memory**2), 3)
    widening = (student_quantile(_STUDENT_RATE, freedom) / normal_quantile(_STUDENT_RATE)) ** 2
    return 1 + np.maximum(np.minimum(ratio, proven**3) - 1, 0) * widening, proven


def _pooled(dispersion: Array, centre: Array, alike: Mask | bool) -> Array:
    """Training holds too few excursions into a tail to show how long one can last. The middle shows most of it."""
    weights = centre * (1 - centre) * alike + 1e-12
    pooled = (dispersion * weights).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)
    return np.where(
        alike, np.maximum(dispersion, 1 + (pooled - 1) * np.where(abs(centre - 0.5) > 0.47, 1.5, 1)), dispersion
    )


def _reach(windows: Shares, centre: Array, dispersion: Array, alike: Mask | bool) -> Array:
    """(2, columns, tests): how far windows went down and up beyond chance, on the arcsine scale.

    On that scale a share's standard error is the same at any level.
    """
    away, error = (
        _angle(windows.values) - _angle(centre).astype(np.float32),
        0.5 / np.sqrt(windows.rows[..., None] + 1e-6),
    )
    # Where windows are overdispersed, the highest is one of a few alike, and less of it is chance.
    chance = error * (_CHANCE * (1 + 1 / dispersion) / 2).astype(np.float32)
    reach = np.stack([(side * away - chance).max(axis=0, initial=0) for side in (-1, 1)])
    # A burst that training had only a few times may spare a test by luck, but not most of a column's.
    typical = np.median(reach.max(axis=0)[:, np.broadcast_to(alike, centre.shape[1]) | (not np.any(alike))], axis=1)
    return np.where(alike, np.maximum(reach, typical[:, None]), reach)


def _ends(centre: Array, reach: Array, wander: Array) -> Array:
    """(2, columns, tests): out by the reach, and then by as much as the level may wander."""
    sides = np.array([-1, 1])[:, None, None]
    ends, odds = _share(_angle(centre) + sides * reach), np.exp(sides * np.minimum(wander, 20))
    wandered: Array = ends * odds / (1 - ends + ends * odds)
    return wandered


def _forecast_error(windows: Shares, alike: Mask | bool) -> Array:
    """How badly each fifth of the rows was foretold by those before it: in log odds, for each column, beyond chance."""
    parts = folds(len(windows.rows))
    rows = np.array([windows.rows[part].sum(axis=0) for part in parts])[..., None] + 1e-9
    counts = np.array([np.einsum("wct,wc->ct", windows.values[part], windows.rows[part]) for part in parts])
    centre, past = counts.sum(axis=0) / rows.sum(axis=0), rows.cumsum(axis=0)[:-1]
    variance = centre * (1 - centre) * alike + 1e-12
    errors = (counts[1:] / rows[1:] - counts.cumsum(axis=0)[:-1] / past) ** 2 * alike
    beyond_chance = errors - _CHANCE * variance * (1 / rows[1:] + 1 / past)
    pooled = beyond_chance.sum(axis=(0, 2)) / max(len(errors), 1) / (variance**2).sum(axis=-1).clip(1e-4)
    error: Array = np.sqrt(np.maximum(pooled, 0))[:, None] * alike
    return error


def divergence(shares: Array, expected: Array) -> Array:
    """Kullback-Leibler's, for one row."""
    return _divergence(_bounded(shares), _bounded(expected))


def _divergence(shares: Array, expected: Array) -> Array:
    rest = 1 - shares
    each_row: Array = shares * np.log(shares / expected) + rest * np.log(rest / (1 - expected))
    return each_row


def _bounded(shares: Array) -> Array:
    """Clear of 0 and 1, where the logarithms end."""
    bounded: Array = np.minimum(np.maximum(shares, 1e-9, dtype=np.float64), 1 - _RAREST)
    return bounded


def _angle(shares: Array) -> Array:
    angle: Array = np.arcsin(np.sqrt(shares.clip(0, 1)))
    return angle


def _share(angle: Array) -> Array:
    share: Array = np.sin(angle.clip(0, np.pi / 2)) ** 2
    return share
