from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from monitor.errors import Corrupt, InputError
from monitor.model.fit import fit
from monitor.store.reader import follow, load
from monitor.store.store import Store
from tests.services.tools import eventually
from tests.support.stores import Site, drifted, healthy, location  # noqa: F401


def test_writers_at_once_get_their_own_numbers(location):  # noqa: F811
    models = [fit(healthy(300, seed), components=3) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(lambda model: Store(location).add_version(model), models))
    assert sorted(versions) == ["v1", "v2", "v3", "v4"]
    for version, model in zip(versions, models, strict=True):
        np.testing.assert_array_equal(Store(location).model(version).components, model.components)


def test_only_the_first_fit_is_pinned_unasked(tmp_path, location):  # noqa: F811
    site = Site(tmp_path, corpus=True, store=location)
    assert (site.fit(), site.fit(drifted(1000))) == ("v1", "v2")
    assert (site.assert_whole().version, site.state.candidate, site.state.anchor) == ("v1", "v2", "v1")
    site.fit(drifted(1000, mixing=2), promote=True)
    assert (site.assert_whole().version, site.state.candidate, site.state.anchor) == ("v3", None, "v3")


def test_load_names_what_is_wrong(tmp_path):
    site = Site(tmp_path, corpus=True)
    with pytest.raises(InputError, match="no pinned model"):
        load(site.store)
    site.fit()
    site.fit(drifted(1000))
    for version, message in ("v9", "its newest is v2"), ("../v1", "not a version"):
        with pytest.raises(InputError, match=message):
            site.ledgered.model(version)
    first, second = sorted((site.store / "models").iterdir())
    sound = first.read_bytes()
    for damaged, message in (second.read_bytes(), "not the model that the ledger recorded"), (sound[:-9], "v1.model"):
        first.write_bytes(damaged)
        with pytest.raises(Corrupt, match=message):
            load(site.store)
    first.write_bytes(sound)
    (site.store / site.state.generations("v1")["corpus"].key).unlink()
    with pytest.raises(Corrupt, match="missing, though the ledger names it"):
        load(site.store)


def test_a_follower_keeps_to_the_pin_and_outlasts_damage(tmp_path):
    site = Site(tmp_path, corpus=True)
    site.fit()
    with follow(site.store, every=0.02) as reader:
        first = reader.model
        assert reader.refresh() is first
        site.add_vectors("b", healthy(50))
        site.ok("sync")
        eventually(lambda: len(reader.model.projections["corpus"]) == 2)
        site.fit(drifted(1000), promote=True)
        eventually(lambda: reader.model.version == "v2")
        assert reader.model.projections == site.assert_whole().projections
        assert (first.version, len(first.projections["corpus"])) == ("v1", 1)

        junk = site.store / "ledger" / f"{len(site.events) + 1:010}.json"
        junk.write_text("junk")
        assert "damaged" in eventually(lambda: reader.error)
        assert reader.model.version == "v2"
        junk.unlink()
        eventually(lambda: reader.error is None)
