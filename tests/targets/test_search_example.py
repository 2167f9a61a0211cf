"""The example application of docs/search.md, on real embeddings, with a watcher under default settings."""

import json
import shutil
import subprocess
import sys
import urllib.request

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from tests.services.tools import ROOT, eventually, free_port
from tests.support.daemon import Project
from tests.support.targets import vector_array

EXAMPLE, TENANTS = ROOT / "examples/search", 20


def test_search_is_filtered_accurate_and_fresh(tmp_path, postgres, shared_data, monkeypatch):
    sentences = np.stack(pq.read_table(shared_data / "embeddings/banking.parquet")["embedding"].to_numpy())
    documents, queries = sentences[:4000], sentences[4000:]
    database = postgres.database()
    monkeypatch.setenv("DATABASE_URL", postgres.dsn(database))
    postgres.run(database, (EXAMPLE / "schema.sql").read_text())
    with (
        psycopg.connect(postgres.dsn(database)) as connection,
        connection.cursor().copy("COPY documents FROM STDIN") as copy,
    ):
        for key, row in enumerate([*documents, *np.zeros((20, 384))]):
            copy.write_row((key, key % TENANTS, str(row.tolist())))
    project, port = Project(tmp_path, **yaml.safe_load((EXAMPLE / "config.yaml").read_text())), free_port()
    shutil.copy(EXAMPLE / "app.py", tmp_path)
    (tmp_path / "queries.jsonl").touch()
    pq.write_table(pa.table({"embedding": vector_array(queries[:3000])}), tmp_path / "queries.parquet")
    project.run("fit", "queries.parquet", "--components", 128)
    # The planner takes the HNSW index by itself only on a larger table, and it is that scan which a filter starves.
    postgres.run(
        database, f"DROP INDEX documents_projected_v1_tenant_idx; ALTER DATABASE {database} SET enable_seqscan = off"
    )

    def search(vector, tenant):
        body = json.dumps({"embedding": vector.tolist(), "tenant": tenant}).encode()
        with urllib.request.urlopen(f"http://127.0.0.1:{port}", body) as reply:
            return json.load(reply)["ids"]

    app = subprocess.Popen([sys.executable, "app.py", str(port)], cwd=tmp_path, stderr=subprocess.DEVNULL)
    try:
        eventually(lambda: search(queries[0], 3), ignoring=(OSError,))
        found = [search(query, 3) for query in queries[-40:]]
        own = np.arange(3, len(documents), TENANTS)
        truth = [own[np.argsort(-documents[own] @ query)[:10]] for query in queries[-40:]]
        assert all(len(ids) == 10 and set(ids) <= set(own) for ids in found)
        assert np.mean([np.isin(best, ids) for best, ids in zip(truth, found, strict=True)]) > 0.95
        with project.watcher() as watcher:
            eventually(
                lambda: watcher.metric("driftmon_projection_rejected_rows", target="search") == 20, ignoring=(OSError,)
            )
            eventually(lambda: project.json("status")["targets"]["search"]["recall"].keys() == {"queries", "documents"})
            postgres.run(database, f"INSERT INTO documents VALUES (9003, 3, '{queries[1].tolist()}')")
            postgres.run(database, f"UPDATE documents SET tenant = 4 WHERE id = {found[-1][0]}")
            eventually(lambda: search(queries[1], 3)[0] == 9003 and search(queries[-1], 4).count(found[-1][0]), 30)
            assert found[-1][0] not in search(queries[-1], 3)
    finally:
        app.kill()
        app.wait()
