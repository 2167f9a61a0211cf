"""When the anchor fits again."""

from types import SimpleNamespace

import pytest

from monitor.detection.verdict import Reading
from monitor.refit.review import anchor_fits

# Each letter is a window: its finding, and its error against a baseline of 1 and a limit of 2.
WINDOWS = {"h": ("healthy", 1), "s": ("shifted", 1.2), "S": ("shifted", 1.9), "d": ("drifted", 3), "b": ("broken", 1)}


def verdicts(letters):
    found = (WINDOWS[letter] for letter in letters)
    return [
        SimpleNamespace(finding=finding, in_segments_only=False, readings={"error": Reading(error, 1, 2)})
        for finding, error in found
    ]


@pytest.mark.parametrize(
    ("anchor", "pin", "fits", "fits_where_a_shift_triggers", "fits_after_a_refresh"),
    [
        ("hhh", "hhh", True, True, False),
        ("hhh", "ddd", True, True, True),
        ("hhh", "bbb", True, True, True),
        ("dhh", "hdd", False, False, False),
        ("hbh", "ddd", False, False, False),
        ("shs", "hhh", True, False, False),
        ("SSS", "hhh", False, False, False),
        ("SSS", "ddd", True, False, True),
    ],
)
def test_the_rule(anchor, pin, fits, fits_where_a_shift_triggers, fits_after_a_refresh):
    anchor, pin = verdicts(anchor), verdicts(pin)
    assert anchor_fits(anchor, pin, ["drifted"], False) == fits
    assert anchor_fits(anchor, pin, ["drifted", "shifted"], False) == fits_where_a_shift_triggers
    assert anchor_fits(anchor, pin, ["drifted"], True) == fits_after_a_refresh
