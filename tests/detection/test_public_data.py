"""The benchmark's sets that come from public data."""

import numpy as np
import pytest

from bench import detection_cases as cases
from monitor.model.fit import fit
from tests.support.replay import named, replay

pytestmark = pytest.mark.usefixtures("shared_data")


def rates(model, case):
    alarms = np.array([bool(verdict.exceeded) for verdict in replay(model, case.live, case.window)])
    return alarms[~case.faulty].mean(), (~alarms[case.faulty]).mean()


@pytest.mark.parametrize("runs", [("d00_te", "d00"), ("d00", "d00_te")])
def test_tennessee_eastman(runs):
    (case,) = cases.tennessee(*runs)
    false_alarms, misses = rates(named(case.train), case)
    assert false_alarms <= 0.01
    assert misses <= 0.05


def test_a_small_new_topic_in_embeddings():
    (case,) = cases.embeddings(range(1))
    false_alarms, misses = rates(fit(case.train), case)
    assert false_alarms == 0
    assert misses <= 0.25
