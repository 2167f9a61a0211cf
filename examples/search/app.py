"""A search service on driftmon's projections. It is a WSGI application; `python app.py PORT` serves it on loopback.

POST {"embedding": [...], "tenant": 3} to get the ids of that tenant's ten nearest documents.
"""

import json
import os
import sys
from pathlib import Path
from wsgiref.simple_server import make_server

import numpy as np
import psycopg

import monitor

# The projections choose 50 candidates, and the raw vectors put those in order.
SEARCH = """
    WITH candidates AS (
        SELECT id FROM {table} WHERE tenant = %(tenant)s ORDER BY projection <-> %(projection)s::vector LIMIT 50
    )
    SELECT id FROM candidates JOIN documents USING (id) ORDER BY embedding <-> %(embedding)s::vector LIMIT 10
"""

pinned = monitor.follow("state")


def search(embedding, tenant):
    model = pinned.model  # read once, so that the projection and the table are of one version
    values = {"tenant": tenant, "embedding": str(embedding), "projection": str(model.transform(embedding).tolist())}
    with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
        # Without this an HNSW scan stops at 40 rows, of which a filter may leave two.
        connection.execute("SET LOCAL hnsw.iterative_scan = strict_order")
        rows = connection.execute(SEARCH.format(table=model.projections["search"]), values)
        return {"version": model.version, "ids": [key for (key,) in rows]}


def normalised(embedding):
    """As the documents were before they were stored."""
    vector = np.array(embedding, float)
    if not 0 < (length := np.linalg.norm(vector)) < np.inf:
        raise ValueError("the embedding is zero, or not finite")
    return (vector / length).tolist()


def application(environ, start_response):
    try:
        request = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
        embedding = normalised(request["embedding"])
        status, reply = "200 OK", search(embedding, int(request["tenant"]))
    except (ValueError, KeyError, TypeError) as error:
        status, reply = "400 Bad Request", {"error": f"{type(error).__name__}: {error}"}
    else:
        with Path("queries.jsonl").open("ab", buffering=0) as log:  # which driftmon watches
            log.write(json.dumps({"embedding": embedding}).encode() + b"\n")
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(reply).encode()]


if __name__ == "__main__":
    make_server("127.0.0.1", int(sys.argv[1]), application).serve_forever()
