"""Runs in the peers' environment: for each .npz file, a line of JSON with each peer's alert for each window.

All run with default settings. Usage: detection_peers.py PEER FILE...
"""

import json
import os
import sys
import warnings

import numpy as np
import pandas as pd


def nannyml_reconstruction(train: pd.DataFrame, live: pd.DataFrame, window: int) -> list[bool]:
    from nannyml import DataReconstructionDriftCalculator

    calculator = DataReconstructionDriftCalculator(column_names=list(train), chunk_size=window).fit(train)
    return calculator.calculate(live).filter(period="analysis").to_df()["reconstruction_error", "alert"].tolist()


def nannyml_univariate(train: pd.DataFrame, live: pd.DataFrame, window: int) -> list[bool]:
    """Any column's alert."""
    from nannyml import UnivariateDriftCalculator

    calculator = UnivariateDriftCalculator(column_names=list(train), chunk_size=window).fit(train)
    result = calculator.calculate(live).filter(period="analysis").to_df()
    return result.xs("alert", axis=1, level=-1).any(axis=1).tolist()


def evidently(train: pd.DataFrame, live: pd.DataFrame, window: int) -> list[bool]:
    """Any drifted column. Its verdict on a whole table needs half of them, which no incident in one column reaches."""
    from evidently import Dataset, Report
    from evidently.metrics import DriftedColumnsCount

    reference = Dataset.from_pandas(train)

    def drifted(rows: pd.DataFrame) -> bool:
        current = Dataset.from_pandas(rows, data_definition=reference.data_definition)
        return Report([DriftedColumnsCount()]).run(current, reference).dict()["metrics"][0]["value"]["count"] > 0

    return [drifted(live[at : at + window]) for at in range(0, len(live), window)]


def kolmogorov_smirnov(train: pd.DataFrame, live: pd.DataFrame, window: int) -> list[bool]:
    """At 0.05 over all the columns, by Bonferroni's correction."""
    from scipy.stats import ks_2samp

    references = [np.sort(train[name].dropna()) for name in train]

    def drifted(rows: np.ndarray) -> bool:
        pairs = zip(references, rows.T, strict=True)
        return any(ks_2samp(a, b[~np.isnan(b)], method="asymp").pvalue < 0.05 / len(references) for a, b in pairs)

    return list(map(drifted, live.to_numpy().reshape(-1, window, live.shape[1])))


def frechet(train: pd.DataFrame, live: pd.DataFrame, window: int) -> list[bool]:
    """The Fréchet distance of two normals, against the highest of 100 windows from a held-out half of training."""
    reference, held_out = np.array_split(train.to_numpy(float), 2)
    mean, covariance = reference.mean(axis=0), np.cov(reference.T)
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(variances.clip(0))

    def distance(rows: np.ndarray) -> float:
        own = np.cov(rows.T)
        shared = np.sqrt(np.linalg.eigvalsh(root.T @ own @ root).clip(0)).sum()
        return ((rows.mean(axis=0) - mean) ** 2).sum() + covariance.trace() + own.trace() - 2 * shared

    random = np.random.default_rng(0)
    limit = max(distance(random.choice(held_out, window, replace=False)) for _ in range(100))
    return [distance(rows) > limit for rows in live.to_numpy(float).reshape(-1, window, live.shape[1])]


if __name__ == "__main__":
    os.environ |= {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1"}
    warnings.simplefilter("ignore")
    for case in map(np.load, sys.argv[2:]):
        frames = (pd.DataFrame(case[part]).add_prefix("f") for part in ("train", "live"))
        print(json.dumps(list(map(bool, globals()[sys.argv[1]](*frames, int(case["window"]))))))
