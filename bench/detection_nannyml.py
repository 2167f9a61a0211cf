"""Runs in the peers' environment: NannyML's default reconstruction alerts for each .npz file, as a line of JSON."""

import json
import os
import sys

import numpy as np
import pandas as pd


def alerts(path: str) -> list[bool]:
    os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
    from nannyml import DataReconstructionDriftCalculator

    case = np.load(path)
    names = [f"f{i}" for i in range(case["train"].shape[1])]
    calculator = DataReconstructionDriftCalculator(column_names=names, chunk_size=int(case["window"]))
    calculator.fit(pd.DataFrame(case["train"], columns=names))
    result = calculator.calculate(pd.DataFrame(case["live"], columns=names))
    return [bool(alert) for alert in result.filter(period="analysis").to_df()["reconstruction_error", "alert"]]


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(json.dumps(alerts(argument)))
