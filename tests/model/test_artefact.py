import hashlib
import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.errors import Corrupt
from monitor.model.artefact import dumps, loads
from monitor.model.fit import fit
from monitor.model.summary import summary
from tests.support.factors import factor_rows, named

ROWS = factor_rows(200, 4)
TABLE = {**named(ROWS), "id": np.arange(200), "colour": ["red", "blue"] * 100}


@pytest.fixture(scope="module")
def data():
    return dumps(fit(TABLE))


def sealed(content):
    return content + hashlib.sha256(content).digest()


@pytest.mark.parametrize("options", [{}, {"whiten": True, "components": "0.9"}, {"kernel": "rbf", "landmarks": 32}])
def test_a_model_comes_back_exactly(options):
    model = fit(TABLE, **options)
    loaded = loads(dumps(model))
    assert dumps(loaded) == dumps(model)
    assert (loaded.features, loaded.recipe, loaded.provenance) == (model.features, model.recipe, model.provenance)
    assert_array_equal(loaded.transform(ROWS), model.transform(ROWS))
    assert_array_equal(loaded.inverse_transform(np.ones(model.k)), model.inverse_transform(np.ones(model.k)))
    json.dumps(summary(loaded, WindowConfig(), DetectConfig()), allow_nan=False)


def test_what_the_store_sets_is_not_in_it(data):
    assert dumps(replace(loads(data), version="v7", projections={"corpus": "somewhere"})) == data


def test_any_changed_byte_is_refused_as_damage(data):
    for at in [*range(64), *range(64, len(data), 97), len(data) - 1]:
        with pytest.raises(Corrupt, match="checksum"):
            loads(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


@pytest.mark.parametrize("length", [8, 20, 500, -1])
def test_a_short_file_is_refused(data, length):
    with pytest.raises(Corrupt, match="cut short"):
        loads(data[:length])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_refused(protocol):
    with pytest.raises(Corrupt, match="pickle"):
        loads(pickle.dumps({"mean": ROWS[0]}, protocol))


def test_a_newer_format_is_refused(data):
    with pytest.raises(Corrupt, match=r"newer format 3.*upgrade"):
        loads(sealed(data[:8] + (3).to_bytes(4, "little") + data[12:-32]))


@pytest.mark.parametrize("other", [b"", b"{}", b"PAR1" * 100])
def test_another_kind_of_file_is_refused(other):
    with pytest.raises(Corrupt, match="not a driftmon model"):
        loads(other)


@pytest.mark.parametrize(("old", "new"), [(b"<f8", b"|O8"), (b"eigenvalues", b"eigenvaluez")])
def test_a_sealed_body_of_the_wrong_form_is_refused(data, old, new):
    with pytest.raises(Corrupt, match="do not follow format 2"):
        loads(sealed(data[:-32].replace(old, new)))


def test_fitting_and_loading_import_no_heavy_library():
    code = (
        "import sys, numpy; from monitor.model import artefact, fit;"
        "artefact.loads(artefact.dumps(fit.fit(numpy.random.default_rng(0).random((99, 4)))));"
        "print([name for name in ('scipy', 'pandas', 'pyarrow', 'sklearn') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
