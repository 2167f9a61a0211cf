"""`ROUNDS parquet|delta|faiss FOLDER` or `ROUNDS pgvector DSN`: re-projection with scikit-learn.

Each job imports its own store's library, since no one environment has them all.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from bench.speed.rows import COMPONENTS, VECTOR
from bench.speed.stopwatch import report

BATCH = 5000

pca = PCA(COMPONENTS).fit(np.stack(pd.read_parquet("train.parquet")[VECTOR].to_numpy()))


def projected(frame: pd.DataFrame) -> np.ndarray:
    return pca.transform(np.stack(frame[VECTOR].to_numpy()))


def write(frames: Iterable[pd.DataFrame], turn: int) -> None:
    output = Path(f"peer{turn}_out")
    output.mkdir()
    for i, frame in enumerate(frames):
        pd.DataFrame({"id": frame["id"], "projection": list(projected(frame))}).to_parquet(output / f"{i}.parquet")


def parquet(folder: str, turn: int) -> None:
    write(map(pd.read_parquet, sorted(Path(folder).iterdir())), turn)


def delta(folder: str, turn: int) -> None:
    from deltalake import DeltaTable

    write(map(pd.read_parquet, DeltaTable(folder).file_uris()), turn)


def faiss(folder: str, turn: int) -> None:
    from faiss import index_factory, write_index

    index, output = index_factory(COMPONENTS, "IDMap,Flat"), Path(f"peer{turn}_out")
    output.mkdir()
    for frame in map(pd.read_parquet, sorted(Path(folder).iterdir())):
        index.add_with_ids(projected(frame), frame["id"].to_numpy())
    write_index(index, str(output / "index.faiss"))


def pgvector(dsn: str, turn: int) -> None:
    """Vectors go both ways in binary, and `executemany` pipelines its statements."""
    import psycopg
    from pgvector.psycopg import register_vector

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
    jobs = {"parquet": parquet, "delta": delta, "faiss": faiss, "pgvector": pgvector}
    report(lambda turn: jobs[job](place, turn), int(rounds))
