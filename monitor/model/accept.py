"""Counting more rows as normal, on the same axes."""

import time
from dataclasses import replace

from msgspec import structs

from monitor.detection.calibration import with_accepted
from monitor.errors import InputError
from monitor.model.model import Model
from monitor.schema.rows import Rows

_FEWEST_ROWS = 20


def accept(model: Model, rows: Rows) -> Model:
    """A model that projects as this one does, and whose limits pass both its training rows and these, in time order."""
    if (valid := len(rows) - len(rows.problems)) < _FEWEST_ROWS:
        raise InputError(f"accepting needs at least {_FEWEST_ROWS} valid rows, and there are {valid}")
    baseline = with_accepted(model.baseline, model.pca, model.features, rows)
    provenance = structs.replace(model.provenance, created=time.time(), parent=model.version)
    return replace(model, baseline=baseline, provenance=provenance, version=None, projections={})
