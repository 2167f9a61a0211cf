"""The topic mix of vectors: the shares of k-means clusters of the training rows."""

from collections.abc import Collection, Iterable
from typing import Self

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from monitor.arrays import Array, blocks
from monitor.detection.columns import vector_columns
from monitor.detection.share_limits import Shares
from monitor.detection.signals.base import Normal, Statistic, Suspect
from monitor.detection.signals.share_signal import UNMEASURED, ShareSignal, ShareStatistic, bucket_shares
from monitor.detection.stored import Stored
from monitor.detection.window import Window
from monitor.pca.kmeans import kmeans, nearest_centre
from monitor.pca.subset import Subset
from monitor.schema.rows import Rows
from monitor.wording import percent

CLUSTERS = 64  # one that empties then loses 16 rows of a default window, which is just past chance
_ROWS_PER_CLUSTER = 50
# Clusters are found along this many leading axes. In more they would fit noise, and seem fuller than they will be.
_AXES = 48
_MOST_ROWS = 10_000


class Centres(Stored, frozen=True):
    """Of one vector column."""

    span: tuple[int, int] = field(name="span")  # in a row's values
    mean: Array = field(name="mean")
    unit: float = field(name="unit")
    centres: Array = field(name="centres")  # (clusters, width), from the mean and in that unit; float32

    @classmethod
    def find(cls, normal: Normal, span: slice) -> Self:
        pca, rows = normal.pca, Subset.of(normal.rows.values[:, span]).sample(_MOST_ROWS)
        mean = pca.mean[span]
        centred = rows.array()
        centred -= mean.astype(centred.dtype)
        centred[np.isnan(centred)] = 0
        unit = float(np.quantile(np.maximum(centred.max(axis=1), -centred.min(axis=1)), 0.9)) or 1.0
        centred /= unit
        centred = centred.clip(-10, 10, out=centred).astype(np.float32, copy=False)
        axes = np.eye(len(mean)) if pca.kernel or len(mean) <= _AXES else np.linalg.qr(pca.axes[:_AXES, span].T)[0].T
        axes = axes.astype(np.float32)
        count = min(CLUSTERS, len(rows) // _ROWS_PER_CLUSTER)
        return cls((span.start, span.stop), mean, unit, kmeans(centred @ axes.T, count) @ axes)

    def assign(self, values: Array) -> NDArray[np.intp]:
        """Each row's cluster, or CLUSTERS for one that lacks any of its values."""
        with np.errstate(over="ignore", invalid="ignore"):
            centred = np.subtract(values[:, slice(*self.span)], self.mean.astype(values.dtype))
            centred *= 1 / self.unit
            found = nearest_centre(centred.astype(np.float32, copy=False), self.centres)
            return np.where(np.isnan(centred @ np.ones(len(self.mean), centred.dtype)), CLUSTERS, found)


class Clusters(ShareSignal, frozen=True, tag="clusters"):
    name, title, indirection = "clusters", "Topic mix of vectors", 3

    vectors: tuple[Centres, ...] = field(name="vectors")

    @classmethod
    def calibrate(cls, normal: Normal, anchor: Self | None) -> Self | None:
        if anchor and anchor.unmoved(normal).all():
            return anchor
        spans = vector_columns(normal.features)
        if not spans or len(normal.rows) < 4 * _ROWS_PER_CLUSTER:
            return None
        signal = cls(tuple(spans), UNMEASURED, tuple(Centres.find(normal, span) for span in spans.values()))
        return signal.measured(signal.encode(normal.rows, normal.statistics), anchor)

    def encode(self, rows: Rows, statistics: Array) -> NDArray[np.intp]:
        parts = (rows.values[block] for block in blocks(*rows.values.shape))
        return np.concatenate([np.column_stack([each.assign(part) for each in self.vectors]) for part in parts])

    def shares(self, windows: NDArray[np.intp]) -> Shares:
        return bucket_shares(windows, CLUSTERS)

    def label(self, column: int, test: int) -> str:
        return f"in cluster {test}"

    def describe(self, statistic: ShareStatistic, column: int, test: int | None = None) -> str:
        shares, usual, over = statistic.shares[column], statistic.interval.centre[column], statistic.over[column]
        rose = shares > usual
        moved = over & (rose == rose[statistic.scores[column].argmax()])
        kinds = f"{moved.sum()} of its {np.count_nonzero(usual)} clusters"
        now, then = percent(shares[moved].sum()), percent(usual[moved].sum())
        return f"{self.names[column]} has a new topic mix: {now} of rows are in {kinds}; it was {then}"

    def suspects(self, window: Window, statistic: Statistic, named: Collection[str]) -> Iterable[Suspect]:
        """A vector whose guilty values are named needs no more blame."""
        found = super().suspects(window, statistic, named)
        return (each for each in found if not any(name.startswith(f"{each.feature}[") for name in named))
