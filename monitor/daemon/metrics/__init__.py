"""The Prometheus registry behind `/metrics`."""

from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from monitor.daemon.counters import ERROR_BOUNDS
from monitor.daemon.metrics.declared import METRICS, PREFIX
from monitor.daemon.metrics.samples import Sample, samples
from monitor.daemon.status import WatcherStatus

# By name, which is empty for the monitor of a single file. None is for a monitor that could not start.
Statuses = Mapping[str, WatcherStatus | None]


def _error_histogram(status: WatcherStatus) -> Metric:
    name = PREFIX + "reconstruction_error"
    bounds = [*map(floatToGoString, ERROR_BOUNDS), "+Inf"]
    buckets = list(zip(bounds, accumulate(status.counts.error_buckets), strict=True))
    return HistogramMetricFamily(name, METRICS[name].help, buckets=buckets, sum_value=status.counts.error_sum)


def _families(found: Iterable[Sample]) -> Iterable[Metric]:
    families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
    for name, value, *labels in found:
        if value is None:
            continue
        if name not in families:
            kind, help, label_names = METRICS[PREFIX + name]
            family = CounterMetricFamily if kind == "counter" else GaugeMetricFamily
            families[name] = family(PREFIX + name, help, labels=label_names)
        families[name].add_metric(labels, float(value))
    return families.values()


def _monitor_families(status: WatcherStatus | None) -> Iterable[Metric]:
    if status is None:
        return _families([("config_reload_success", 0)])
    return [*_families(samples(status)), _error_histogram(status)]


class _StatusCollector(Collector):
    """The process's own metrics are repeated for each monitor, since the dashboard selects them by monitor too."""

    def __init__(self, read: Callable[[], Statuses]) -> None:
        self._read = read
        self._process = ProcessCollector(registry=None)

    def collect(self) -> Iterable[Metric]:
        merged: dict[str, Metric] = {}
        process = list(self._process.collect())
        for name, status in self._read().items():
            label = {"monitor": name} if name else {}
            for family in *_monitor_families(status), *process:
                if family.name not in merged:
                    merged[family.name] = Metric(family.name, family.documentation, family.type)
                merged[family.name].samples += [each._replace(labels=each.labels | label) for each in family.samples]
        return merged.values()


def registry(read: Callable[[], Statuses]) -> CollectorRegistry:
    """A registry that takes one status of each monitor for each scrape, so that its figures agree with one another."""
    metrics = CollectorRegistry()
    metrics.register(_StatusCollector(read))
    return metrics
