"""The Prometheus registry behind `/metrics`."""

from collections.abc import Callable, Iterable
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from monitor.daemon.counters import ERROR_BOUNDS
from monitor.daemon.metrics.declared import METRICS, PREFIX
from monitor.daemon.metrics.samples import samples
from monitor.daemon.status import WatcherStatus


def _error_histogram(status: WatcherStatus) -> Metric:
    name = PREFIX + "reconstruction_error"
    bounds = [*map(floatToGoString, ERROR_BOUNDS), "+Inf"]
    buckets = list(zip(bounds, accumulate(status.counts.error_buckets), strict=True))
    return HistogramMetricFamily(name, METRICS[name].help, buckets=buckets, sum_value=status.counts.error_sum)


class _StatusCollector(Collector):
    def __init__(self, read: Callable[[], WatcherStatus]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        status = self._read()
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for name, value, *labels in samples(status):
            if value is None:
                continue
            if name not in families:
                kind, help, label_names = METRICS[PREFIX + name]
                family = CounterMetricFamily if kind == "counter" else GaugeMetricFamily
                families[name] = family(PREFIX + name, help, labels=label_names)
            families[name].add_metric(labels, float(value))
        return [*families.values(), _error_histogram(status)]


def registry(read: Callable[[], WatcherStatus]) -> CollectorRegistry:
    """A registry that takes one status for each scrape, so that its figures agree with one another."""
    metrics = CollectorRegistry()
    metrics.register(_StatusCollector(read))
    ProcessCollector(registry=metrics)
    return metrics
