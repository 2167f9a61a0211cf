import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import psycopg
import pytest

import monitor
from monitor.errors import Corrupt, DriftmonError, InputError, Refused, Unavailable
from tests.services.tools import free_port
from tests.support.targets import (
    Interrupted,
    PgvectorPlace,
    assert_projects,
    fence,
    interrupt,
    model,
    vectors,
    watched,
)


@pytest.fixture
def place(tmp_path, postgres):
    place = PgvectorPlace(tmp_path, postgres)
    place.add(vectors(50))
    return place


@pytest.fixture
def role(place):
    """A role with only the documented rights, in a schema of its own."""
    name = f"role_{place.database}"
    place.run(f"""CREATE ROLE {name} LOGIN; GRANT SELECT ON items TO {name};
        CREATE SCHEMA out; GRANT USAGE, CREATE ON SCHEMA out TO {name}""")
    return name


def test_the_table_is_indexed_before_it_is_returned_and_only_once(place):
    target = place.target(metric="cosine")
    generation = target.sync(model(), target.sync(model(), None, fence(1)), fence(2))
    assert generation.location == "public.items_projected_v1"
    indexes = place.run("SELECT indexdef FROM pg_indexes WHERE tablename = 'items_projected_v1'")
    assert sorted(text.partition("USING ")[2] for (text,) in indexes) == [
        "btree (id)",
        "hnsw (projection vector_cosine_ops)",
    ]


def test_the_view_follows_the_pin_across_a_change_of_width_and_keeps_its_grants(place, role):
    for job, pinned in enumerate([model("v1"), model("v2"), model("v3", k=3), model("v1")], 1):
        place.target().publish(place.target().sync(pinned, None, fence(job)), fence(job))
        if job == 1:
            place.run(f"GRANT SELECT ON items_projected TO {role}")
        assert place.run(f"SELECT has_table_privilege('{role}', 'items_projected', 'SELECT')") == [(True,)]
        assert place.run("SELECT DISTINCT model_version FROM items_projected") == [(pinned.version,)]
        assert_projects(place.read("items_projected"), pinned, place.raw)


def test_the_documented_rights_are_enough(place, role):
    dsn = place.postgres.dsn(place.database, role)
    with pytest.raises(Refused, match="grant this role CREATE"):
        place.target(dsn=dsn).check(model().features, None)
    target = place.target(dsn=dsn, output="out.items")
    old, new = (target.sync(model(f"v{job}"), None, fence(job)) for job in (1, 2))
    target.publish(new, fence(3))
    target.sweep([new], fence(3))
    assert not place.exists(old)
    assert_projects(place.read("out.items"), model("v2"), place.raw)


@pytest.mark.parametrize(
    ("key", "column"),
    [
        ("repeat('é', id::int) || '''%s'", "x::halfvec"),
        ("md5(id::text)::uuid", "x::real[]"),
        ("id::int2", "x::real[]::float8[]"),
    ],
)
def test_ids_vectors_and_names_of_other_kinds(place, key, column):
    table, id_column, vector = '"My ""table""; --%s{}"', "the {id} %", "a.b"
    place.run(f'CREATE VIEW {table} AS SELECT {key} AS "{id_column}", {column} AS "{vector}" FROM items')
    target = place.target(table=table, id=id_column, vector=vector)
    generation = target.sync(model(), None, fence())
    target.publish(generation, fence())
    raw = dict(place.run(f'SELECT "{id_column}", "{vector}"::real[]::float8[] FROM {table}'))
    assert_projects(place.run(f'SELECT "{id_column}", projection::real[] FROM {generation.location}'), model(), raw)
    assert not target.behind(generation)


def test_named_columns_with_gaps_and_bad_rows(place):
    table = pd.DataFrame(vectors(500, width=3).astype(float) + 1e9, columns=list("abc"))
    named = replace(monitor.fit(table, components=1), version="v1")
    place.run("""CREATE TABLE wide (id int, c int, b numeric, a float8);
        INSERT INTO wide VALUES (1, 1e9, 1000000001.5, 999999999), (2, 1e9, NULL, 1e9), (3, NULL, NULL, NULL),
            (4, 1, 1, 'Infinity'), (NULL, 1, 1, 1)""")
    generation = place.target(table="wide").sync(named, None, fence())
    raw = {1: [999999999, 1000000001.5, 1e9], 2: [1e9, named.pca.mean[1], 1e9]}
    assert_projects(place.read(generation.location), named, raw)
    assert place.rejections(generation) == {3: "no_features", 4: "not_finite", None: "no_id"}


def test_two_rows_that_swap_vectors_are_noticed(place):
    generation = place.target().sync(model(), None, fence())
    place.run("UPDATE items SET x = (SELECT x FROM items other WHERE other.id = 3 - items.id) WHERE id IN (1, 2)")
    assert place.target().behind(generation)


def test_an_empty_table_gives_an_empty_generation(place):
    place.run("DELETE FROM items")
    generation = place.target().sync(model(), None, fence())
    assert place.read(generation.location) == []
    assert place.target().sample(model().features, 10) is None


@pytest.mark.parametrize("name", ["items_projected", "items_projected_v1", "items_projected_owner"])
def test_a_users_table_with_one_of_our_names_is_refused_and_kept(place, name):
    place.run(f"CREATE TABLE {name} AS SELECT 7 AS epoch")
    with pytest.raises(Refused, match=f"{name} was not made by driftmon"):
        place.target().sync(model(), None, fence())
    assert place.run(f"SELECT * FROM {name}") == [(7,)]


def test_the_output_cannot_be_the_input_nor_the_input_an_output(place):
    with pytest.raises(Refused, match="not made by driftmon"):
        place.target(output="items").sync(model(), None, fence())
    generation = place.target().sync(model(), None, fence())
    with pytest.raises(InputError, match="holds projections"):
        place.target(table=generation.location, vector="projection").check(model().features, "store-a")


def test_a_sweep_leaves_what_a_user_made_renamed_or_depends_on(place):
    for job in (1, 2, 3):
        place.target().sync(model(f"v{job}"), None, fence(job))
    place.run("""CREATE TABLE items_projected_v7 (LIKE items_projected_v3 INCLUDING ALL);
        ALTER TABLE items_projected_v1 RENAME TO items_projected_v8;
        CREATE VIEW report AS SELECT * FROM items_projected_v2""")
    place.target().sweep([], fence(4))
    assert place.relations() == {"items", "report", *(f"items_projected_{end}" for end in ("owner", "v2", "v7", "v8"))}


def test_a_resumed_job_loads_only_what_is_missing(place):
    place.run("INSERT INTO items SELECT n, x FROM generate_series(100, 90049) n JOIN items ON id = n % 50")
    target, seen = place.target(index="none"), []
    with pytest.raises(Interrupted):
        target.sync(model(), None, fence(5, 1, progress=lambda done, total: done and interrupt()))
    [(loaded,)] = place.run("SELECT count(*) FROM items_projected_v1")
    generation = target.sync(watched(model(), lambda rows: seen.append(len(rows))), None, fence(5, 2))
    assert 0 < loaded == 90_000 - sum(seen) < generation.rows == 90_000


def test_a_runner_frozen_in_its_transaction_neither_blocks_nor_harms_its_successor(place):
    first = place.target().sync(model(), None, fence(1))
    before = dict(place.raw)
    place.update(1, vectors(1, seed=1)[0])
    frozen, wake = threading.Event(), threading.Event()

    def freeze(done, total):
        if done == total:
            frozen.set()
            wake.wait(60)

    with ThreadPoolExecutor(1) as pool:
        stale = pool.submit(place.target().sync, model(), first, fence(2, progress=freeze))
        try:
            assert frozen.wait(60)
            assert_projects(place.read(first.location), model(), before)
            place.update(1, vectors(1, seed=2)[0])
            second = place.target().sync(model(), first, fence(2, epoch=3))
        finally:
            wake.set()
    assert isinstance(stale.exception(), DriftmonError)
    assert_projects(place.read(second.location), model(), place.raw)


def test_an_old_epoch_cannot_move_the_view(place):
    old, new = (place.target().sync(model(f"v{job}"), None, fence(job)) for job in (1, 2))
    place.target().publish(new, fence(3))
    with pytest.raises(Refused, match="taken over"):
        place.target().publish(old, fence(2))
    assert place.run("SELECT DISTINCT model_version FROM items_projected") == [("v2",)]


def test_a_statement_that_waits_is_cancelled_with_its_job(place):
    place.run("CREATE VIEW slow AS SELECT id, x FROM items WHERE pg_sleep(200) IS NOT NULL")

    def cancel_once_asleep():
        if place.run("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"):
            interrupt()

    with pytest.raises(Interrupted):
        place.target(table="slow").sync(model(), None, fence(check=cancel_once_asleep))


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE items_projected_v1 SET projection = projection + projection WHERE id = 3",
        "ALTER TABLE items_projected_v1 DROP CONSTRAINT items_projected_v1_pkey;"
        "INSERT INTO items_projected_v1 SELECT * FROM items_projected_v1 LIMIT 1",
    ],
)
def test_a_wrong_or_extra_row_fails_verification(place, tampering):
    generation = place.target().sync(model(), None, fence(1))
    place.run(tampering)
    with pytest.raises(Corrupt, match="verification failed"):
        place.target().sync(model(), generation, fence(2))


@pytest.mark.parametrize(
    ("change", "settings", "error", "message"),
    [
        ("", {"table": "absent"}, InputError, "no table or view absent"),
        ("", {"vector": "y"}, InputError, "no column 'y'.*id, x"),
        ("", {"vector": "id"}, InputError, "is bigint; expected vector"),
        ("", {"output": "n" * 50}, InputError, "at most 46 bytes"),
        ("DROP EXTENSION vector CASCADE", {}, InputError, "CREATE EXTENSION vector"),
        ("CREATE VIEW v AS SELECT 5 AS id, x FROM items", {"table": "v"}, InputError, "id '5' more than once"),
        ("CREATE VIEW v AS SELECT id, ARRAY[1 / (id - 40)] AS x FROM items", {"table": "v"}, DriftmonError, "by zero"),
    ],
)
def test_mistakes_are_named(place, change, settings, error, message):
    place.run(change)
    with pytest.raises(error, match=message):
        place.target(**settings).sync(model(), None, fence())


def test_a_locked_table_is_waited_for_briefly(place):
    with psycopg.connect(place.settings["dsn"]) as other:
        other.execute("LOCK items")
        with pytest.raises(Unavailable, match="lock timeout"):
            place.target().check(model().features, None)


@pytest.mark.parametrize(
    ("dsn", "error"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{port}/db", Unavailable),
        ("postgresql://me:hunter2%zz@127.0.0.1:{port}/db", InputError),
        ("postgresql://me:a@hunter2@127.0.0.1:{port}/db", InputError),
    ],
)
def test_the_password_is_never_shown(place, dsn, error):
    with pytest.raises(error) as raised:
        place.target(dsn=dsn.format(port=free_port())).check(None, None)
    assert "hunter2" not in str(raised.value)
