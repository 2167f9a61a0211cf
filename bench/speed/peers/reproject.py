"""`ROUNDS parquet FOLDER` or `ROUNDS pgvector DSN`: re-projection with scikit-learn."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg
from pgvector.psycopg import register_vector
from sklearn.decomposition import PCA

from bench.speed.rows import COMPONENTS, VECTOR
from bench.speed.stopwatch import report

BATCH = 5000

pca = PCA(COMPONENTS).fit(np.stack(pd.read_parquet("train.parquet")[VECTOR].to_numpy()))


def parquet(folder: str, turn: int) -> None:
    output = Path(f"peer{turn}")
    output.mkdir()
    for file in sorted(Path(folder).iterdir()):
        frame = pd.read_parquet(file)
        projections = pca.transform(np.stack(frame[VECTOR].to_numpy()))
        pd.DataFrame({"id": frame["id"], "projection": list(projections)}).to_parquet(output / file.name)


def pgvector(dsn: str, turn: int) -> None:
    """Vectors go both ways in binary, and `executemany` pipelines its statements."""
    with psycopg.connect(dsn) as connection:
        register_vector(connection)
        connection.execute(f"CREATE TABLE peer{turn} (id bigint, projection vector({COMPONENTS}))")
        with connection.cursor("raw", binary=True) as reader, connection.cursor() as writer:
            reader.execute(f"SELECT id, {VECTOR} FROM documents")
            while rows := reader.fetchmany(BATCH):
                projections = pca.transform(np.stack([vector.to_numpy() for _, vector in rows]))
                pairs = zip((key for key, _ in rows), projections, strict=True)
                writer.executemany(f"INSERT INTO peer{turn} VALUES (%b, %b)", pairs)
        connection.execute(f"ALTER TABLE peer{turn} ADD PRIMARY KEY (id)")


if __name__ == "__main__":
    rounds, job, place = sys.argv[1:]
    report(lambda turn: {"parquet": parquet, "pgvector": pgvector}[job](place, turn), int(rounds))
