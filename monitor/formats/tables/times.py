"""A column of times, as epoch seconds."""

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.schema.cells import epoch_seconds, seconds
from monitor.schema.coerce import Column, convert
from monitor.schema.names import quoted


def to_seconds(cells: Column, name: str, source: str) -> NDArray[np.float64]:
    """NaN where a time is missing."""
    if isinstance(cells, np.ndarray) and cells.ndim == 1:
        exact = cells.dtype.kind == "M"
        times = (
            (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s") if exact else epoch_seconds(cells.astype(float))
        )
    else:
        times, faults = convert(cells, seconds)
        if faults:
            raise InputError(
                f"{source}: {quoted(cells[min(faults)])} in column {quoted(name)} is not a time; "
                "use ISO 8601, as in 2025-01-31T09:30:00Z, or epoch seconds"
            )
    return np.where(np.isfinite(times), times, np.nan)
