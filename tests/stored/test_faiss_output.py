"""A Faiss generation as a release wrote it, in /srv/driftmon. Never regenerate it."""

import json
import shutil
from pathlib import Path

import faiss
import msgspec
import numpy as np

from monitor.store.generation import Generation
from monitor.targets.parquet.output import Output
from tests.support.targets import FaissPlace, fence

STORED = Path(__file__).parent / "format-2-faiss"


def test_its_index_is_searched_kept_and_then_swept(tmp_path):
    folder = shutil.copytree(STORED / "output", tmp_path / "projected")
    generation = msgspec.json.decode((STORED / "generation.json").read_bytes(), type=Generation)
    expected, target = json.loads((STORED / "expected.json").read_text()), FaissPlace(tmp_path, tmp_path).target()
    target.sweep([generation], fence(2))
    data = Output(str(folder), "corpus", "", 0).read(generation.snapshot["index"], "")
    index = faiss.deserialize_index(np.frombuffer(data, np.uint8))
    assert (index.ntotal, len(list(folder.rglob("*.parquet")))) == (generation.rows, generation.rejected) == (20, 1)
    assert index.search(np.float32([expected["projection"]]), 1)[1].item() == expected["id"]
    target.sweep([], fence(2))
    assert [path.name for path in folder.iterdir()] == ["_driftmon.json"]
