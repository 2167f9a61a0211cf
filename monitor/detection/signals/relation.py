"""The relations between features: each one's conditional residual given the others, in a Gaussian copula.

Normal scores make it blind to heavy tails, and conditioning removes a season that the features share. It sees a broken
join or two swapped columns, which leave each column's own distribution much as it was.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from monitor.arrays import Array, blocks, sample
from monitor.detection.columns import of_columns, scalar_columns
from monitor.detection.cross_validation import folds
from monitor.detection.imputation import impute
from monitor.detection.normal_scores import NormalScores
from monitor.detection.share_limits import Design, Shares, z_scores
from monitor.detection.signals.base import Normal, Statistic, Suspect
from monitor.detection.signals.share_signal import UNMEASURED, ShareSignal, ShareStatistic, count
from monitor.detection.verdict import Fault
from monitor.detection.window import Window
from monitor.schema.rows import Rows
from monitor.wording import percent

_MOST_COLUMNS = 512  # past this the precision matrix costs more a window than scoring does
_ROWS_PER_COLUMN = 8  # so that a fold's residuals are at most 2% wider than the final model's
_FEWEST_ROWS = 200
_RIDGE = 1e-3  # a residual under 3% of a standard deviation is rounding
_LEAST_GAIN = 3  # of a swap, in squared distance a row. Two similar gauges that wander gained up to 2
_STILL_FAR = 2.5  # a mean squared residual, once the named features are set aside: past what a season gives
# The tests: below each of the first five quantiles of the residual, above each of the last four, and outside each pair.
_QUANTILES = (0.002, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.998)
# The last is (1 + r) / 2, for the correlation r of a feature with its prediction. It varies no more than a share.
_MEDIAN, _CORRELATION = 4, 13
_TESTS = np.arange(_CORRELATION + 1)
# How each test's count follows from the counts below each quantile, and below infinity.
_CUT = np.eye(len(_QUANTILES) + 1)
_LOW, _HIGH = _CUT[: _MEDIAN + 1], _CUT[-1] - _CUT[_MEDIAN + 1 : -1]
_COUNTED = np.vstack([_LOW, _HIGH, _LOW[:_MEDIAN] + _HIGH[::-1], 0 * _CUT[0]]).T


class Relations(ShareSignal, frozen=True, tag="relation"):
    name, title, indirection = "relation", "Relations between features", 1
    # Imputed neighbours make residuals smaller, so only larger ones are a change.
    design = Design(
        rises=_TESTS != _CORRELATION,
        falls=np.isin(_TESTS, [_MEDIAN, _CORRELATION]),
        alike=_TESTS != _CORRELATION,
        linear=_TESTS != _CORRELATION,
    )

    columns: NDArray[np.int64] = field(name="columns")
    normal_scores: NormalScores = field(name="normal_scores")
    precision: Array = field(name="precision")
    edges: Array = field(name="edges")  # (columns, quantiles)

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        if anchor and anchor.unmoved(normal).all():
            return anchor
        columns = scalar_columns(normal.features)
        columns = columns[~normal.pca.constant[columns]]
        if not 2 <= len(columns) <= _MOST_COLUMNS or len(normal.rows) < max(
            _ROWS_PER_COLUMN * len(columns), _FEWEST_ROWS
        ):
            return None
        normal_scores = NormalScores.measure(sample(normal.rows.values, 20_000)[:, columns])
        scores = normal_scores(of_columns(normal.rows.values, columns))
        parts = [np.nan_to_num(scores[fold]) for fold in folds(len(scores))]
        sums = [(part.T @ part).astype(np.float64) for part in parts]
        total, rows = np.sum(sums, axis=0), len(scores)
        held_out = np.concatenate(
            [
                _codes(scores[fold], _precision((total - own) / (rows - len(part))))
                for fold, part, own in zip(folds(rows), parts, sums, strict=True)
            ]
        )
        # Off the residuals themselves, which tie where all the features are codes.
        edges = _quantiles(sample(held_out[:, 0], 20_000)) + np.where(np.array(_QUANTILES) <= 0.5, -1e-3, 1e-3)
        names = tuple(normal.features.names[i] for i in columns)
        signal = cls(names, UNMEASURED, columns, normal_scores, _precision(total / rows), edges.astype(np.float32))
        return signal.measured(held_out, anchor)

    def encode(self, rows: Rows, statistics: Array) -> Array:
        return _codes(self._scores(rows), self.precision)

    def shares(self, windows: Array) -> Shares:
        values, scores = np.ascontiguousarray(windows.transpose(2, 0, 3, 1))
        below = count(values[:, :, None] < self._cuts).astype(np.float64)
        present = below[..., -1]
        shares = below @ _COUNTED / np.maximum(present, 1)[..., None]
        shares[..., _CORRELATION] = (1 + _correlation(values, scores, present)) / 2
        return Shares(shares, present)

    def label(self, column: int, test: int) -> str:
        if test == _CORRELATION:
            return "in step with the other features"
        if test < len(_QUANTILES):
            return f"{'below' if test <= _MEDIAN else 'above'} {_QUANTILES[test]:.1%} of its residuals"
        return f"outside {1 - 2 * _QUANTILES[test - len(_QUANTILES)]:.1%} of its residuals"

    def describe(self, statistic: ShareStatistic, column: int, test: int | None = None) -> str:
        test = int(statistic.scores[column].argmax())
        now, then = statistic.shares[column, test], statistic.interval.centre[column, test]
        if test == _CORRELATION:
            correlations = f"{2 * now - 1:.2f}; it was {2 * then - 1:.2f}"
            return f"{self.names[column]} no longer follows the other features: their correlation is {correlations}"
        if test == _MEDIAN and now < then:
            test, now, then = test + 1, 1 - now, 1 - then
        how = "unusually far from" if test >= len(_QUANTILES) else "low for" if test <= _MEDIAN else "high for"
        return (
            f"{self.names[column]} is {how} what the other features predict in {percent(now)} of rows; "
            f"it was {percent(then)}"
        )

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterator[Suspect]:
        """One feature's change disturbs its neighbours' residuals. So each suspect is set aside before the next."""
        assert isinstance(statistic, ShareStatistic)
        scores, worst = self._scores(window.sample[0]), statistic.scores.max(axis=1)
        aside = np.isin(self.names, list(named))
        for _ in range(5):
            candidates = statistic.over.any(axis=1) & ~aside
            if not candidates.any() or (~aside).sum() < 2:
                return
            sizes = np.zeros(len(aside))
            sizes[~aside] = _mean_squares(_residuals(scores[:, ~aside], _marginal(self.precision, ~aside)))
            if aside.any():
                candidates &= sizes > _STILL_FAR
            if not candidates.any():
                return
            column = int(np.argmax(sizes * candidates * (worst >= 0.7 * worst[candidates].max())))
            weight = float(worst[column]) ** 2 / len(scores)
            yield Suspect(self.names[column], weight / (4 if aside.any() else 1), self.describe(statistic, column))
            aside[column] = True

    def faults(self, window: Window, statistic: Statistic) -> Iterable[Fault]:
        """Two columns were swapped if swapping them back mends both."""
        assert isinstance(statistic, ShareStatistic)
        values = window.sample[0].values[:, self.columns]
        pair = self._likeliest_swap(values, np.argsort(-_mean_squares(statistic.codes[:, 0]))[:3].tolist())
        if not pair or not statistic.show_shape[pair].all():
            return ()
        values[:, pair] = values[:, pair[::-1]]
        found = self.shares(_codes(self.normal_scores(values), self.precision)[None])
        after = z_scores(found.values[0], statistic.interval, self.limits.weight(found.rows[0], 0)[:, None])
        if after[pair].max() > min(statistic.reading.limit, statistic.scores[pair].max() / 2):
            return ()
        first, second = (self.names[i] for i in sorted(pair))
        detail = f"{first} and {second} are swapped: each has the other's values"
        return [Fault("swapped", name, detail, 1) for name in (first, second)]

    def _likeliest_swap(self, values: Array, suspects: list[int]) -> list[int] | None:
        """The pair whose exchange lowers the Mahalanobis distance most, if it takes away most of the excess."""
        values = values[:: -(-len(values) // 128)]
        scores = np.nan_to_num(self.normal_scores(values))
        pull, diagonal = scores @ self.precision, self.precision.diagonal()
        best, most = None, max(0.6 * (float(np.vdot(pull, scores)) / len(values) - len(diagonal)), _LEAST_GAIN)
        for i in suspects:
            theirs = np.broadcast_to(values[:, [i]], values.shape)
            own = np.nan_to_num(self.normal_scores(values, i)) - scores[:, [i]]
            others = np.nan_to_num(self.normal_scores(theirs)) - scores
            change = own * (2 * pull[:, [i]] + diagonal[i] * own) + others * (2 * pull + diagonal * others)
            gains = -(change + 2 * self.precision[i] * own * others).mean(axis=0)
            # Normal scores end at the training range, and would make any value beyond it look harmless.
            outside = np.maximum(self.normal_scores.beyond(values, i), self.normal_scores.beyond(theirs))
            gains[outside > 0.2] = 0
            if gains.max() > most:
                best, most = [i, int(gains.argmax())], gains.max()
        return best

    @cached_property
    def _cuts(self) -> Array:
        return np.pad(self.edges, [(0, 0), (0, 1)], constant_values=np.inf)[:, :, None]

    def _scores(self, rows: Rows) -> Array:
        return self.normal_scores(of_columns(rows.values, self.columns))


def _precision(covariance: Array) -> Array:
    precision: Array = np.linalg.inv(covariance + _RIDGE * np.eye(len(covariance)))
    return precision


def _marginal(precision: Array, kept: NDArray[np.bool_]) -> Array:
    """The precision of some of the features alone: a Schur complement."""
    cross = precision[np.ix_(~kept, kept)]
    marginal: Array = precision[np.ix_(kept, kept)] - cross.T @ np.linalg.solve(precision[np.ix_(~kept, ~kept)], cross)
    return marginal


def _residuals(scores: Array, precision: Array) -> Array:
    """In their own standard deviations; NaN at each gap."""
    weights, gaps = (precision / np.sqrt(precision.diagonal())).astype(np.float32), np.isnan(scores)
    if not gaps.any():
        return (weights.T @ scores.T).T
    filled, precision = scores.copy(), precision.astype(np.float32)
    filled[gaps] = 0
    for block in blocks(*filled.shape):
        impute(filled[block], gaps[block], precision)
    residuals: Array = (weights.T @ filled.T).T
    residuals[gaps] = np.nan
    return residuals


def _codes(scores: Array, precision: Array) -> Array:
    """(n, 2, columns): the residuals, and the normal scores in the same units."""
    codes = np.empty((2, *scores.shape[::-1]), dtype=np.float32).transpose(2, 0, 1)
    codes[:, 0] = _residuals(scores, precision)
    np.multiply(scores, np.sqrt(precision.diagonal(), dtype=np.float32), out=codes[:, 1])
    return codes


def _correlation(residuals: Array, scores: Array, present: Array) -> Array:
    """Of the scores with their predictions, along the last axis. Within a window, so that no season moves it."""
    pair = np.empty((2, *scores.shape), scores.dtype)
    pair[0] = scores
    np.subtract(scores, residuals, out=pair[1])
    gaps = np.isnan(pair) if present.min() < scores.shape[-1] else None
    if gaps is not None:
        pair[gaps] = 0
    pair -= (np.einsum("...i->...", pair) / np.maximum(present, 1)).astype(pair.dtype)[..., None]
    if gaps is not None:
        pair[gaps] = 0
    first, second = np.vecdot(pair, pair)
    # What barely varies in a window has no correlation to lose.
    return np.where(np.minimum(first, second) > 0.01 * present, np.vecdot(*pair) / np.sqrt(first * second + 1e-9), 1)


def _quantiles(residuals: Array) -> Array:
    ordered = np.sort(residuals.T)
    places = np.outer(np.count_nonzero(ordered == ordered, axis=1), _QUANTILES).astype(int)
    return np.nan_to_num(np.take_along_axis(ordered, places, axis=1))


def _mean_squares(residuals: Array) -> Array:
    squares: Array = np.nansum(residuals**2, axis=0) / np.maximum(np.count_nonzero(residuals == residuals, axis=0), 1)
    return squares
