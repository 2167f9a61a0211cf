"""Fitting on arrays, and replaying arrays through a watch."""

import numpy as np

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.values import Duration
from monitor.model.detector import WindowedDetector
from monitor.model.fit import fit
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows


def named(values, texts=None, **options):
    """A model whose features are the columns f0, f1, ..."""
    return fit({**{f"f{i}": column for i, column in enumerate(np.asarray(values).T)}, **(texts or {})}, **options)


def watch(model, rows=1000, seconds=0, **detect):
    return WindowedDetector(model, WindowConfig(rows, Duration(seconds)), DetectConfig(**detect))


def replay(model, values, rows=1000, **detect):
    return watch(model, rows, **detect).feed(Batch.of(values if isinstance(values, Rows) else Rows(values))).verdicts


def findings(verdicts):
    assert verdicts
    return {verdict.finding for verdict in verdicts}


def states(verdicts):
    assert verdicts
    return {verdict.state for verdict in verdicts}


def alarm_rate(verdicts):
    return np.mean([verdict.finding != "healthy" for verdict in verdicts])
