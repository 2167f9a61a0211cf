"""Named arrays from a .npz or JSON file. Nothing is unpickled."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from monitor.errors import InputError
from monitor.schema.features import MAX_FEATURES, Matrix

MAX_ARRAY_BYTES = MAX_FEATURES**2 * 8 + (1 << 20)
_NAME_LISTS = ("features", "feature_names", "feature_names_in")


def read_arrays(path: Path, required: Sequence[str], optional: Sequence[str]) -> tuple[dict[str, Matrix], list[str]]:
    """The arrays, and any list of features. A name may end in an underscore, as scikit-learn's attributes do."""
    try:
        found = {name.removesuffix("_"): array for name, array in _read(path).items()}
        lists = [found.pop(name) for name in _NAME_LISTS if name in found]
        arrays = {name: np.asarray(array, dtype=float) for name, array in found.items()}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (msgspec.DecodeError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path} as arrays of numbers: {error}") from None
    # An array that was passed over, such as a scale under another name, would change every projection.
    if not set(required) <= arrays.keys() <= {*required, *optional}:
        raise InputError(
            f"{path} holds {', '.join(arrays) or 'nothing'}; "
            f"expected {' and '.join(required)}, and perhaps {', '.join(optional)} and features"
        )
    return arrays, _names(lists, path)


def _names(lists: list[Any], path: Path) -> list[str]:
    names, *others = [each.tolist() if isinstance(each, np.ndarray) else each for each in lists] or [[]]
    texts = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if not texts or len(set(names)) < len(names) or any(other != names for other in others):
        raise InputError(f"the `features` of {path} must be one list of different column names")
    return list(names)


def _read(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".json":
        _check_size(path.stat().st_size)
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
    if path.suffix.lower() != ".npz":
        raise ValueError("expected a .npz or .json file. A pickle is never opened; save the arrays with numpy.savez")
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        try:
            return dict(arrays)
        except ValueError as error:
            raise ValueError(f"{error}. Save a list of names as `names.astype(str)`") from None


def _check_size(size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise ValueError(f"it holds more than the limit of {MAX_ARRAY_BYTES >> 20} MiB")
