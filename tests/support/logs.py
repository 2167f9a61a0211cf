"""Requests and responses as model servers log them. Each form takes the names of the columns and a list of rows."""

import base64
import json


def _records(names, rows):
    return [dict(zip(names, row, strict=False)) for row in rows]


def tensor(name, shape, data, datatype="FP64"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


def _one_tensor(names, rows):
    return {"id": "7", "inputs": [tensor("input-0", [len(rows), len(names)], [cell for row in rows for cell in row])]}


def _column_tensors(names, rows):
    return {"inputs": [tensor(name, [len(rows), 1], [row[i] for row in rows]) for i, name in enumerate(names)]}


UNNAMED_FORMS = {
    "array of arrays": lambda names, rows: rows,
    "instances of arrays": lambda names, rows: {"signature_name": "serving_default", "instances": rows},
    "inputs of arrays": lambda names, rows: {"inputs": rows},
    "one flat tensor": _one_tensor,
    "one nested tensor": lambda names, rows: {"inputs": [tensor("input-0", [len(rows), len(names)], rows)]},
    "ndarray without names": lambda names, rows: {"data": {"ndarray": rows}},
}
NAMED_FORMS = {
    "array of objects": _records,
    "instances of objects": lambda names, rows: {"instances": _records(names, rows)},
    "dataframe_records": lambda names, rows: {"dataframe_records": _records(names, rows), "params": {"top": 3}},
    "dataframe_split": lambda names, rows: {
        "dataframe_split": {"columns": names, "index": list(range(len(rows))), "data": rows}
    },
    "ndarray with names": lambda names, rows: {"data": {"names": names, "ndarray": rows}, "meta": {"puid": "7"}},
    "a tensor for each column": _column_tensors,
}
FORMS = UNNAMED_FORMS | NAMED_FORMS

RESPONSES = [
    {"predictions": [1, 0]},
    {"predictions": [[0.1, 0.9], [0.8, 0.2]]},
    {"outputs": [[0.1, 0.9]]},
    {"model_name": "m", "model_version": "1", "id": "7", "outputs": [tensor("p", [2, 1], [0.1, 0.9])]},
    {"data": {"names": ["t:0", "t:1"], "ndarray": [[0.1, 0.9]]}, "meta": {}},
    {"data": {"names": [], "ndarray": [0.9]}, "meta": {"requestPath": {"classifier": "image:1"}}},
    {"error": "the model is not ready"},
]


def cloud_event(data, kind="request", *, in_base64=False):
    event = {"specversion": "1.0", "id": "7", "source": "/", "type": f"org.kubeflow.serving.inference.{kind}"}
    event["time"] = "2026-01-02T03:04:05Z"
    return event | (
        {"data_base64": base64.b64encode(json.dumps(data).encode()).decode()} if in_base64 else {"data": data}
    )
