"""Rows driven by a few hidden factors, for tests of fitting."""

import numpy as np


def factor_rows(count=1000, width=10, *, factors=3, noise=0.3, seed=0, mixing=0):
    """`mixing` seeds the loadings, so two calls that differ only in `seed` draw from one distribution."""
    loadings = np.random.default_rng([mixing, 1]).normal(size=(factors, width))
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, factors)) @ loadings + noise * rng.normal(size=(count, width))


def named(values):
    return {f"f{i}": column for i, column in enumerate(values.T)}


def in_chunks(table, size):
    count = len(next(iter(table.values())))
    return lambda: ({name: column[at : at + size] for name, column in table.items()} for at in range(0, count, size))


def warned(model, *words):
    return any(all(word in warning for word in words) for warning in model.warnings)
