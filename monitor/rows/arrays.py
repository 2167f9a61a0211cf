"""Named arrays from a .npz or JSON file. Nothing is unpickled."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from monitor.errors import InputError
from monitor.model.features import MAX_FEATURES, Matrix

MAX_BYTES = MAX_FEATURES**2 * 8 + (1 << 20)


def read_arrays(path: Path, required: Sequence[str], optional: Sequence[str]) -> dict[str, Matrix]:
    """A trailing underscore in a name is ignored, since scikit-learn's attributes have one."""
    try:
        arrays = {name.removesuffix("_"): np.asarray(array, dtype=float) for name, array in _read(path).items()}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (msgspec.DecodeError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path} as arrays of numbers: {error}") from None
    # An array that was passed over, such as a scale under another name, would change every projection.
    if not set(required) <= arrays.keys() <= {*required, *optional}:
        raise InputError(
            f"{path} holds {', '.join(arrays) or 'nothing'}; "
            f"expected {' and '.join(required)}, and perhaps {', '.join(optional)}"
        )
    return arrays


def _read(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".json":
        _check_size(path.stat().st_size)
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
    if path.suffix.lower() != ".npz":
        raise ValueError("expected a .npz or .json file. A pickle is never opened; save the arrays with numpy.savez")
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"it holds more than the limit of {MAX_BYTES >> 20} MiB")
