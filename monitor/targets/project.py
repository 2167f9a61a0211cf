"""What every target does with stored rows: which can be projected, and whether stored projections are right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.errors import Corrupt, InputError
from monitor.memory import return_freed
from monitor.model.model import Model
from monitor.schema.features import Features, Matrix
from monitor.schema.rows import Problem, Rows
from monitor.schema.validate import invalid_rows, is_plain

SHOWN_IDS = 20  # of rejected rows, in the ledger
# Rises when rows that were once projected are now rejected, so that generations are made again. 2: zero vectors.
REJECTION_RULES = 2
_TOLERANCE = 1e-3
_FREED_BYTES = 16 << 20  # that are worth giving back to the system


class Projected(NamedTuple):
    kept: NDArray[np.bool_]  # (n,)
    projections: NDArray[np.float32]  # (kept, k)
    reasons: dict[int, str]  # for each row not kept


def faults(features: Features, rows: Rows) -> dict[int, str]:
    """Named columns may have gaps, which `transform` fills with the training mean. A vector may not."""
    found = dict.fromkeys(_zero_vectors(features, rows.values), "zero_vector")
    if not is_plain(rows.values):
        gaps = np.isnan(rows.values)
        found |= dict.fromkeys(np.flatnonzero(gaps[:, len(features.numbers) :].any(axis=1)).tolist(), "not_finite")
        found |= dict.fromkeys(np.flatnonzero(gaps.all(axis=1)).tolist(), "no_features")
    return found | {i: problem.reason for i, problem in rows.problems.items()}


def _zero_vectors(features: Features, values: Matrix) -> list[int]:
    """What an encoder gives when it fails. They project near the centre, and so near to every query."""
    if features.numbers:
        return []
    suspects = np.flatnonzero(values[:, 0] == 0)
    return [int(row) for row in suspects[~values[suspects].any(axis=1)]]


def usable(features: Features, rows: Rows) -> Matrix:
    """The values of the rows without a fault."""
    return np.delete(rows.values, list(faults(features, rows)), axis=0)


def drawn(parts: list[Matrix], count: int) -> Matrix | None:
    """Up to `count` of these rows in a random order, or None if there are none. It empties `parts` as it goes."""
    if not (left := sum(map(len, parts))):
        return None
    rows, freed = np.empty((left, parts[0].shape[1]), np.result_type(*{part.dtype for part in parts})), 0
    while parts:
        part = parts.pop()
        left, freed = left - len(part), freed + part.nbytes
        rows[left : left + len(part)] = part
        if freed > _FREED_BYTES:
            return_freed()
            freed = 0
    np.random.default_rng(0).shuffle(rows)
    return rows[:count]


def project(model: Model, rows: Rows, no_id: NDArray[np.bool_]) -> Projected:
    reasons = faults(model.features, rows) | dict.fromkeys(np.flatnonzero(no_id).tolist(), "no_id")
    kept = np.ones(len(rows), dtype=bool)
    kept[list(reasons)] = False
    if not kept.any():
        return Projected(kept, np.empty((0, model.k), np.float32), reasons)
    projections = _transform(model, rows.values[kept] if reasons else rows.values)
    if not np.isfinite(projections).all():
        finite = np.isfinite(projections).all(axis=1)
        overflowed = np.flatnonzero(kept)[~finite]
        reasons |= dict.fromkeys(overflowed.tolist(), "out_of_range")
        kept[overflowed] = False
        projections = projections[finite]
    return Projected(kept, projections, reasons)


def project_vectors(model: Model, vectors: Sequence[Sequence[float] | None]) -> Projected:
    """Project raw vectors from another store, and reject those that the built-in targets would."""
    values, problems = np.zeros((len(vectors), model.features.width)), {}
    for i, vector in enumerate(vectors):
        if vector is None or len(vector) != model.features.width:
            problems[i] = Problem("no_features" if vector is None else "wrong_length")
        else:
            values[i] = vector
    return project(model, Rows(values, problems=problems | invalid_rows(values)), np.zeros(len(values), bool))


def _transform(model: Model, values: Matrix) -> NDArray[np.float32]:
    """Infinite in the rows whose projections are too large for single precision."""
    try:
        projections = model.transform(values)
    except InputError:
        projections = model.transform(values.astype(np.float64))
    with np.errstate(over="ignore"):
        return projections.astype(np.float32, copy=False)


def tolerance(model: Model, projections: Matrix) -> Matrix:
    """(n,) how far rounding may move each of these projections."""
    scale: Matrix = np.linalg.norm(projections, axis=1) + np.sqrt(model.pca.eigenvalues[0]) * model.gain[0]
    return _TOLERANCE * scale


def check_sample(model: Model, raw: Matrix, stored: Matrix, where: str) -> None:
    """Recompute in double precision, and compare each row on its own scale."""
    wanted = model.transform(raw.astype(np.float64))
    if stored.shape != wanted.shape or not (np.linalg.norm(stored - wanted, axis=1) <= tolerance(model, wanted)).all():
        raise Corrupt(f"verification failed: {where} does not hold {model.version}'s projections of the raw vectors")


def check_counts(expected: int | None, rows: int, rejected: int, where: str) -> None:
    if expected not in (None, rows + rejected):
        raise Corrupt(
            f"verification failed: {where} has {expected:,} rows, but {rows:,} were projected and {rejected:,} rejected"
        )


def nothing_projected(name: str, rejected: int, reason: str, model: Model) -> InputError:
    return InputError(
        f"none of the {rejected:,} rows of target {name!r} can be projected (the first: {reason}); "
        f"the model reads {model.features.width} values a row"
    )
