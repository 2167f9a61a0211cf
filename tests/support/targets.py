"""Raw vectors in each kind of place, with the means to change them and to read a generation back as a user would."""

import io
import json
import re
from dataclasses import fields, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import monitor
from monitor.config.load import ConfigFile
from monitor.errors import Refused
from monitor.model.model import Model
from monitor.storage.open import open_objects
from monitor.targets.base import Fence
from monitor.targets.registry import open_targets

WIDTH = 12


def vectors(count, seed=0, width=WIDTH):
    random = np.random.default_rng(seed)
    return (
        random.normal(size=(count, 4)) @ random.normal(size=(4, width)) + random.normal(size=(count, width))
    ).astype("f4")


@cache
def model(version="v1", k=4, width=WIDTH):
    rows = vectors(600, seed=100 + int(version[1:]), width=width)
    return replace(monitor.fit(rows, components=k), version=version)


def watched(model, notice):
    """The same model, which calls `notice` with each batch that it is to project for storing."""

    class Watched(Model):
        def transform(self, rows):
            if rows.dtype == np.float32:
                notice(rows)
            return super().transform(rows)

    return Watched(**{field.name: getattr(model, field.name) for field in fields(model)})


def fence(job=1, epoch=None, store="store-a", check=lambda: None, progress=lambda done, total: None):
    return Fence(store, job, epoch or job, check, progress)


class Interrupted(Refused):
    pass


def interrupt(*_):
    raise Interrupted("the runner was stopped")


def load_config(folder, *targets, **sections):
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump({"store": "state", "reproject": list(targets), **sections}))
    return ConfigFile(path).load()


def parquet_bytes(columns, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink, **options)
    return sink.getvalue()


def vector_array(values):
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])


def read_files(urls):
    return [row for url in urls for row in pq.read_table(io.BytesIO(open_objects(url).get(""))).to_pylist()]


def assert_projects(found, model, raw):
    """`found` is (id, projection) pairs, and `raw` maps ids to vectors. The expected values come from plain algebra."""
    assert sorted(name for name, _ in found) == sorted(raw)
    values = np.array([raw[name] for name, _ in found], dtype=float).reshape(-1, model.features.width)
    expected = (values - model.pca.mean) / model.pca.scale @ model.components.T
    np.testing.assert_allclose(np.reshape([projection for _, projection in found], (-1, model.k)), expected, atol=1e-3)


class Place:
    """`raw` maps each id to its vector, which may be None or otherwise unfit."""

    def __init__(self, folder, settings, **sections):
        self.folder, self.settings, self.sections = folder, {"name": "corpus", **settings}, sections
        self.raw = {}

    def config(self, **settings):
        return load_config(self.folder, self.settings | settings, **self.sections)

    def target(self, **settings):
        return open_targets(self.config(**settings))[0]

    def add(self, rows):
        added = dict(
            enumerate([None if row is None else list(map(float, row)) for row in rows], max(self.raw, default=-1) + 1)
        )
        self.raw |= added
        self._insert(added)
        return list(added)


class FilePlace(Place):
    def read(self, location):
        return [(row["id"], row["projection"]) for row in read_files(location)]

    def rejections(self, generation):
        return {row["id"]: row["reason"] for row in read_files(generation.rejected_location)}

    def written(self):
        return open_objects(self.settings["output"]).list()

    def exists(self, generation):
        return all(open_objects(url).info("") for url in generation.location)


class ParquetPlace(FilePlace):
    """A hundred ids to a file."""

    def __init__(self, folder, root):
        super().__init__(folder, {"kind": "parquet", "input": f"{root}/raw", "output": f"{root}/projected"})
        self.input = open_objects(self.settings["input"])

    def _insert(self, ids):
        for number in {name // 100 for name in ids}:
            names = [name for name in self.raw if name // 100 == number]
            columns = {
                "id": pa.array(names, pa.int64()),
                "x": pa.array(map(self.raw.get, names), pa.list_(pa.float32())),
            }
            self.input.put(f"day={number % 2}/{number}.parquet", parquet_bytes(columns))

    def update(self, name, row):
        self.raw[name] = row.tolist()
        self._insert([name])

    def delete(self, name):
        del self.raw[name]
        self._insert([name])

    def raw_state(self):
        return {info.key: self.input.get(info.key) for info in self.input.list()}


class FaissPlace(ParquetPlace):
    def __init__(self, folder, root):
        super().__init__(folder, root)
        self.settings["kind"] = "faiss"

    def index(self, location):
        import faiss

        return faiss.deserialize_index(np.frombuffer(open_objects(location).get(""), np.uint8))

    def read(self, location):
        import faiss

        index = self.index(location)
        stored = index.index.reconstruct_n(0, index.ntotal)
        return list(zip(faiss.vector_to_array(index.id_map).tolist(), stored.tolist(), strict=True))

    def exists(self, generation):
        return bool(open_objects(generation.location).info(""))


class TopicPlace(FilePlace):
    """One partition, so that a row's number is its offset."""

    def __init__(self, folder, kafka):
        self.kafka, self.topic = kafka, kafka.topic()
        source = {"kafka": {"bootstrap_servers": [kafka.address], "topic": self.topic}}
        super().__init__(folder, {"kind": "topic", "output": str(folder / "projected")}, source=source)

    def _insert(self, rows):
        self.kafka.send(self.topic, [json.dumps({"x": row}).encode() for row in rows.values()])

    def read(self, location):
        return [(int(name.removeprefix("0:")), projection) for name, projection in super().read(location)]

    def rejections(self, generation):
        return {int(name.removeprefix("0:")): why for name, why in super().rejections(generation).items()}

    def raw_state(self):
        return self.kafka.ends(self.topic)


class PgvectorPlace(Place):
    def __init__(self, folder, postgres):
        self.postgres, self.database = postgres, postgres.database()
        super().__init__(folder, {"kind": "pgvector", "dsn": postgres.dsn(self.database), "table": "items"})
        self.run("CREATE TABLE items (id bigint PRIMARY KEY, x vector)")

    def run(self, query):
        return self.postgres.run(self.database, query)

    def _insert(self, rows):
        values = ", ".join(f"({name}, {'NULL' if row is None else repr(str(row))})" for name, row in rows.items())
        self.run(f"INSERT INTO items VALUES {values} ON CONFLICT (id) DO UPDATE SET x = excluded.x")

    def update(self, name, row):
        self.raw[name] = row.tolist()
        self._insert({name: self.raw[name]})

    def delete(self, name):
        del self.raw[name]
        self.run(f"DELETE FROM items WHERE id = {name}")

    def read(self, location):
        return self.run(f"SELECT id, projection::real[] FROM {location}")

    def rejections(self, generation):
        return dict(self.run(f"SELECT id, reason FROM {generation.rejected_location}"))

    def relations(self):
        query = "SELECT relname FROM pg_class WHERE relkind IN ('r', 'v') AND relnamespace = 'public'::regnamespace"
        return {name for (name,) in self.run(query)}

    def written(self):
        """Each row's version changes when the row is written."""
        names = [
            name
            for name in self.relations() - {"items_projected"}
            if re.fullmatch(r"items_projected_v\d+(_rejected)?", name)
        ]
        return sorted((name, *row) for name in names for row in self.run(f"SELECT id, xmin::text FROM {name}"))

    def exists(self, generation):
        return self.run(f"SELECT to_regclass('{generation.location}')") != [(None,)]

    def raw_state(self):
        return self.run("SELECT id, x::text, xmin::text FROM items ORDER BY id")


def open_place(kind, request, folder):
    if kind == "pgvector":
        return PgvectorPlace(folder, request.getfixturevalue("postgres"))
    if kind == "topic":
        return TopicPlace(folder, request.getfixturevalue("kafka"))
    root = request.getfixturevalue("s3").bucket() if kind.endswith("s3") else folder
    return (FaissPlace if kind.startswith("faiss") else ParquetPlace)(folder, root)
