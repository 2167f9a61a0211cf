"""Counting more rows as normal, on the same axes."""

import time
from dataclasses import replace

from msgspec import structs

from monitor.detection.calibration import widen
from monitor.errors import InputError
from monitor.model import assemble
from monitor.model.model import Model
from monitor.schema.rows import Rows

FEWEST_ROWS = 20


def accept(model: Model, rows: Rows) -> Model:
    """A model that projects as this one does, and whose limits pass both its training rows and these, in time order."""
    if (valid := len(rows) - len(rows.problems)) < FEWEST_ROWS:
        raise InputError(f"accepting needs at least {FEWEST_ROWS} valid rows, and there are {valid}")
    versioned_by = assemble.version_column(model.recipe, model.features)
    baseline = widen(model.baseline, model.pca, model.features, rows, versioned_by)
    provenance = structs.replace(model.provenance, created=time.time(), parent=model.version)
    return replace(model, baseline=baseline, provenance=provenance, version=None, projections={})
