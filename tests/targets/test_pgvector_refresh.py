"""Following a table's changes between syncs, and the columns that are carried with the projections."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest

from monitor.errors import DriftmonError, InputError, Refused
from monitor.targets.base import BeingWritten
from monitor.targets.pgvector import refresh as refreshing
from tests.support.targets import WIDTH, PgvectorPlace, assert_projects, fence, model, vectors, watched


@pytest.fixture
def place(tmp_path, postgres):
    place = PgvectorPlace(tmp_path, postgres)
    place.add(vectors(50))
    return place


class Followed:
    def __init__(self, place, **settings):
        self.place, self.target = place, place.target(**settings)
        self.generation = self.target.sync(model(), None, fence(1))

    def refresh(self, pinned=None):
        return self.target.refresh(pinned or model(), self.generation, "store-a")

    def assert_current(self, query="SELECT id, x::real[] FROM items"):
        raw = dict(self.place.run(query))
        assert self.refresh()[:2] == (False, len(raw))
        assert_projects(self.place.read(self.generation.location), model(), raw)
        assert not self.target.missed(self.generation)


def test_inserts_updates_and_deletes_show_and_only_changed_vectors_are_projected(place):
    followed, seen = Followed(place), []
    place.add(vectors(3, seed=1))
    place.update(7, vectors(1, seed=2)[0])
    for name in 1, 2, 3:  # as many as were inserted
        place.delete(name)
    place.run("UPDATE items SET x = x WHERE id BETWEEN 20 AND 30")
    before = place.raw_state()
    assert not followed.target.missed(followed.generation), "they are the next refresh's work"
    followed.refresh(watched(model(), lambda rows: seen.append(len(rows))))
    assert sum(seen) == 4
    followed.assert_current()
    assert place.raw_state() == before


def test_an_unchanged_vector_is_not_read(place):
    """Once there is a table called tripwire, reading the vector of row 5 is an error."""
    place.run("""CREATE VIEW costly AS SELECT id, xmin AS written,
        CASE WHEN id = 5 AND to_regclass('tripwire') IS NOT NULL THEN (x::text || 'x')::vector ELSE x END AS x
        FROM items""")
    followed = Followed(place, table="costly")
    place.run("CREATE TABLE tripwire ()")
    place.update(7, vectors(1, seed=2)[0])
    place.delete(8)
    assert followed.refresh() == (False, 49, 0)
    with pytest.raises(DriftmonError, match="invalid input syntax"):
        followed.target.behind(followed.generation)


def test_an_idle_database_is_not_written_to(place):
    followed = Followed(place)
    place.add(vectors(1, seed=1))
    followed.assert_current()
    cursor = place.run("SELECT xmin::text FROM items_projected_v1_cursor")
    assert [followed.refresh(), followed.refresh()] == [(False, 51, 0)] * 2
    assert place.run("SELECT xmin::text FROM items_projected_v1_cursor") == cursor


@pytest.mark.parametrize("savepoint", ["", "SAVEPOINT s;"])
def test_a_transaction_that_commits_late_is_not_lost(place, savepoint):
    followed = Followed(place)
    with psycopg.connect(place.settings["dsn"]) as slow:
        slow.execute(f"{savepoint} UPDATE items SET x = x + x WHERE id = 1")
        for seed in range(2):
            place.add(vectors(2, seed))
            followed.assert_current()
    followed.assert_current()


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE items",
        "UPDATE items SET id = id + 1000 WHERE id < 10",
        "UPDATE items SET x = x + x WHERE id = 4; VACUUM FREEZE items",
        "UPDATE items SET x = x + x WHERE id = 4; VACUUM FULL items",
        "DELETE FROM items WHERE id = 4; INSERT INTO items SELECT 4, x FROM items WHERE id = 5",
    ],
)
def test_other_ways_to_change_a_table(place, change):
    followed = Followed(place)
    for statement in change.split(";"):
        place.run(statement)
    followed.assert_current()


def test_old_rows_that_join_a_partitioned_table(place):
    place.run("""CREATE TABLE parts (LIKE items) PARTITION BY RANGE (id);
        CREATE TABLE later AS SELECT id + 100 AS id, x FROM items; ALTER TABLE later ALTER id SET NOT NULL;
        ALTER TABLE parts ATTACH PARTITION items FOR VALUES FROM (0) TO (100)""")
    followed = Followed(place, table="parts")
    place.run("ALTER TABLE parts ATTACH PARTITION later FOR VALUES FROM (100) TO (200)")
    followed.assert_current("SELECT id, x::real[] FROM parts")


def test_ids_of_awkward_text(place):
    place.run("""CREATE TABLE texts (id text PRIMARY KEY, x vector); INSERT INTO texts SELECT id, x FROM items""")
    followed = Followed(place, table="texts")
    place.run(r"""INSERT INTO texts SELECT unnest(ARRAY['NULL', '', 'a,"b}\', '%s{}''', ' é']), x FROM items LIMIT 5""")
    followed.assert_current("SELECT id, x::real[] FROM texts")
    place.run("DELETE FROM texts WHERE id !~ '^[0-9]'")
    followed.assert_current("SELECT id, x::real[] FROM texts")


def test_rows_move_between_the_projected_and_the_rejected(place):
    followed, query = Followed(place), "SELECT id, reason FROM items_projected_v1_rejected"
    place.update(1, np.zeros(WIDTH))
    [absent] = place.add([None])
    assert followed.refresh() == (False, 49, 2)
    assert dict(place.run(query)) == {1: "zero_vector", absent: "no_features"}
    place.update(1, vectors(1, seed=1)[0])
    place.delete(absent)
    followed.assert_current()
    assert place.run(query) == []


def test_a_view_is_followed_once_it_shows_what_check_asks_for(place):
    place.run("CREATE VIEW shown AS SELECT id, x FROM items WHERE id % 2 = 0")
    followed = Followed(place, table="shown")
    assert followed.refresh() is None
    assert "items.xmin AS items_xmin" in followed.target.warnings()[0]
    place.run("CREATE OR REPLACE VIEW shown AS SELECT id, x, items.xmin AS items_xmin FROM items WHERE id % 2 = 0")
    assert not followed.target.warnings()
    assert followed.refresh().behind
    followed.target.sync(model(), followed.generation, fence(2))
    place.run("UPDATE items SET x = x + x WHERE id < 5; UPDATE items SET id = 101 WHERE id = 6")
    followed.assert_current("SELECT id, x::real[] FROM shown")


def test_the_full_comparison_finds_what_a_refresh_cannot(place):
    place.run("CREATE VIEW shown AS SELECT id, x, xmin AS written FROM items")
    followed = Followed(place, table="shown")
    place.run("CREATE OR REPLACE VIEW shown AS SELECT id, x + x AS x, xmin AS written FROM items")
    assert not followed.refresh().behind
    assert followed.target.missed(followed.generation)


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE items RENAME TO old; CREATE TABLE items AS SELECT * FROM old",
        "UPDATE items SET x = x + x",  # more than a refresh takes
        "UPDATE items_projected_v1_cursor SET snapshot = '900000000:900000000:'",  # restored on another server
        "DROP TABLE items_projected_v1_cursor",  # as an earlier release left it
    ],
)
def test_what_a_refresh_cannot_follow_is_left_to_a_sync(place, monkeypatch, change):
    monkeypatch.setattr(refreshing, "MOST_CHANGES", 20)
    followed = Followed(place)
    place.run(change)
    assert followed.refresh().behind
    followed.target.sync(model(), followed.generation, fence(2))
    followed.assert_current()


def test_a_zero_vector_that_an_earlier_release_projected_is_taken_out(place):
    [zero] = place.add([np.zeros(WIDTH)])
    followed = Followed(place)
    place.run(f"""DROP TABLE items_projected_v1_cursor;
        INSERT INTO items_projected_v1 SELECT id, '{model().transform(np.zeros(WIDTH)).tolist()}', digest
        FROM items_projected_v1_rejected; DELETE FROM items_projected_v1_rejected""")
    assert followed.target.behind(followed.generation)
    assert place.rejections(followed.target.sync(model(), followed.generation, fence(2))) == {zero: "zero_vector"}


def test_what_is_written_during_a_first_build_is_there_when_it_returns(place):
    def write(done, total):
        if done == total and 0 in place.raw:
            place.delete(0)
            place.add(vectors(5, seed=1))

    generation = place.target().sync(model(), None, fence(progress=write))
    assert_projects(place.read(generation.location), model(), place.raw)


def test_a_frozen_refresh_shows_nothing_half_done_and_gives_way_to_a_sync(place):
    followed, before = Followed(place), dict(place.raw)
    place.update(1, vectors(1, seed=1)[0])
    frozen, wake = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        stale = pool.submit(followed.refresh, watched(model(), lambda rows: frozen.set() or wake.wait(60)))
        try:
            assert frozen.wait(60)
            assert_projects(place.read(followed.generation.location), model(), before)
            with pytest.raises(BeingWritten):
                followed.refresh()
            place.update(1, vectors(1, seed=2)[0])
            followed.target.sync(model(), followed.generation, fence(2))
        finally:
            wake.set()
    assert isinstance(stale.exception(), DriftmonError)
    assert_projects(place.read(followed.generation.location), model(), place.raw)


def test_another_store_cannot_refresh_it(place):
    followed = Followed(place)
    with pytest.raises(Refused, match="another store"):
        followed.target.refresh(model(), followed.generation, "store-b")


def test_carried_columns_are_indexed_and_kept_current(place):
    place.run("""ALTER TABLE items ADD tenant int, ADD "Tags" text[], ADD extra json;
        UPDATE items SET tenant = id % 5, "Tags" = ARRAY['a', id::text]; INSERT INTO items VALUES (99, NULL, 1)""")
    followed, columns = Followed(place, columns=["tenant", "Tags", "extra"]), 'id, tenant, "Tags", extra'
    followed.target.publish(followed.generation, fence(2))
    place.run("UPDATE items SET tenant = NULL WHERE id = 1; UPDATE items SET extra = '[1]' WHERE id = 2")
    assert followed.refresh() == (False, 50, 1)
    carried = place.run(f"SELECT {columns} FROM items_projected ORDER BY id")
    assert carried == place.run(f"SELECT {columns} FROM items WHERE id < 99 ORDER BY id")
    indexes = place.run("SELECT split_part(indexdef, 'USING ', 2) FROM pg_indexes WHERE tablename LIKE '%_v1'")
    assert {("btree (tenant)",), ('gin ("Tags")',)} < set(indexes)


def test_columns_can_be_added_to_a_pinned_table_and_taken_away(place):
    place.run("ALTER TABLE items ADD tenant int DEFAULT 3")
    generation = place.target().sync(model(), None, fence(1))
    for job, columns in (2, ["tenant"]), (3, []):
        target = place.target(columns=columns)
        assert target.behind(generation)
        target.publish(generation := target.sync(model(), generation, fence(job)), fence(job))
        for name, own in ("items_projected", "model_version"), ("items_projected_v1", "digest"):
            query = f"SELECT DISTINCT to_jsonb(t) - 'id' - 'projection' - '{own}' FROM {name} t"
            assert place.run(query) == [(dict.fromkeys(columns, 3),)]
    with pytest.raises(InputError, match="no column 'tenants'"):
        place.target(columns=["tenants"]).check(model().features, "store-a")


@pytest.mark.parametrize(
    "migration",
    [
        "tenant TYPE varchar(50)",
        "tenant TYPE int USING tenant::int",
        "tenant TYPE jsonb USING tenant::jsonb",
        "id TYPE int",
        "id TYPE uuid USING md5(id::text)::uuid",
    ],
)
def test_a_column_that_changes_type_is_followed(place, migration):
    place.run("ALTER TABLE items ADD tenant varchar(20); UPDATE items SET tenant = id % 5")
    followed = Followed(place, columns=["tenant"])
    followed.target.publish(followed.generation, fence(2))
    place.run("GRANT SELECT ON items_projected TO PUBLIC; DELETE FROM items WHERE id = 3")
    place.run(f"ALTER TABLE items ALTER {migration}")
    assert followed.refresh().behind
    followed.target.sync(model(), followed.generation, fence(3))
    followed.assert_current()
    query = "SELECT id, tenant, pg_typeof(id)::text, pg_typeof(tenant)::text FROM {} ORDER BY id"
    assert place.run(query.format("items_projected")) == place.run(query.format("items"))
    assert place.run("SELECT has_table_privilege('public', 'items_projected', 'SELECT')") == [(True,)]
    assert place.run("SELECT count(*) FROM pg_indexes WHERE tablename = 'items_projected_v1'") == [(3,)]


def test_a_long_carried_text_stops_nothing_and_a_filter_uses_its_index(place):
    place.run("ALTER TABLE items ADD title varchar; UPDATE items SET title = id")
    followed = Followed(place, columns=["title"])
    place.run(
        "UPDATE items SET title = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 2000) n) WHERE id = 1"
    )
    followed.assert_current()
    assert place.run("SELECT length(title) FROM items_projected_v1 WHERE id = 1") == [(64_000,)]
    place.run(f"ALTER DATABASE {place.database} SET enable_seqscan = off")
    assert "title_idx" in str(place.run("EXPLAIN SELECT id FROM items_projected_v1 WHERE title = '7'"))
