"""`driftmon ignore`, on a history with record times."""

import threading

import numpy as np
import pytest

from monitor.jobs.operations import MAX_IGNORED
from monitor.jobs.runner import Runner
from monitor.refit.ignored import WithoutIgnored
from monitor.reports.loop_history import History
from monitor.schema.batch import Batch
from monitor.schema.rows import Rows
from monitor.store.reader import load
from monitor.store.records import Span
from tests.support.stores import Site, drifted, healthy

START = 1_700_000_000
TOPIC = {"kafka": {"bootstrap_servers": ["127.0.0.1:1"], "topic": "unread"}}


def history(folder, values, times=None):
    times = START + np.arange(len(values), dtype=float) if times is None else times
    found = History([Batch.of(Rows(values), times)], folder / "spool")
    found.arrived = len(values)
    return found


def ignore(site, since, until, *options):
    source = site.config["source"]
    site.configure(**site.config | {"source": TOPIC})
    done = site.ok("ignore", "--reason", "a bad deploy", "--since", str(since), "--until", str(until), *options)
    site.configure(**site.config | {"source": source})
    return done


def refit(site, rows):
    runner = Runner(site.ledgered, site.settings, threading.Event(), rows.readback)
    runner.take(site.submit())
    return site.state.last


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, refit={"cooldown": 0})
    site.fit()
    return site


@pytest.mark.parametrize("seed", range(5))
def test_any_range_reads_as_if_the_spans_had_never_been(tmp_path, seed):
    random = np.random.default_rng(seed)
    edges = np.sort(random.choice(210, 6, replace=False)).reshape(3, 2) - 5
    replay = WithoutIgnored(history(tmp_path, healthy(200)), [Span(*START + pair) for pair in edges])
    left = [offset for offset in range(200) if not any(start <= offset < stop for start, stop in edges)]
    assert replay.extent() == {0: range(len(left))}
    for start, stop in np.sort(random.integers(0, len(left) + 1, (30, 2))):
        read = [offset for messages in replay.read(0, [range(start, stop)]) for offset in messages.offsets]
        assert read == left[start:stop]
        assert not read or replay.true_ranges({0: range(start, stop)}) == {0: range(read[0], read[-1] + 1)}


def test_a_record_that_arrives_after_its_span_is_ignored_too(tmp_path):
    times = START + np.array([0, 1, 2, 3, 1.5, 4])
    replay = WithoutIgnored(history(tmp_path, healthy(6), times), [Span(START + 1, START + 3)])
    assert [offset for messages in replay.read(0, [replay.extent()[0]]) for offset in messages.offsets] == [0, 3, 5]


def test_a_refit_reaches_back_past_an_incident_and_learns_none_of_it(site):
    site.set_refit(max_rows=2000)
    rows = history(site.folder, np.vstack([healthy(3000), drifted(3000), healthy(100, seed=2)]))
    assert ignore(site, START + 3000, START + 6000)["outcome"] == "ignored"
    assert refit(site, rows).outcome == "promoted"
    assert load(site.store).provenance.ranges == {0: (1100, 2900)}
    assert (site.judge(healthy(200, seed=3)).finding, site.judge(drifted(200)).finding) == ("healthy", "drifted")
    event = next(entry for entry in site.ok("history") if entry["event"] == "ignored")
    assert (event["reason"], "@" in event["actor"]) == ("a bad deploy", True)
    assert "ignored    2023-11-14 23:03:20Z to " in site.cli("status")[1]


def test_too_few_rows_outside_the_spans_is_said_so(site):
    ignore(site, START + 500, START + 9000)
    assert (
        "only 500 rows are retained, outside the ignored spans"
        in refit(site, history(site.folder, healthy(3000))).detail
    )


def test_a_candidate_that_learnt_from_the_span_is_dropped_and_never_used_again(site):
    site.set_refit(promote_after=600)
    site.drift(drifted(1000))
    now = round(site.clock())
    assert not ignore(site, now + 5000, now + 6000)["ended"]
    assert ignore(site, now - 600, now + 60)["ended"][0]["version"] == "v2"
    site.drift(drifted(1000, seed=3))
    assert site.state.holding.candidate == "v3"


def test_a_pin_that_learnt_from_the_span_is_pointed_out(site):
    site.drift(drifted(1000))
    assert "`driftmon rollback` returns to v1" in ignore(site, START, round(site.clock()))["detail"]


def test_spans_merge_and_are_bounded_without_any_being_forgotten(site):
    for start in [0, 5, *range(100, 100 * (MAX_IGNORED + 2), 100)]:
        ignore(site, START + start, START + start + 10)
    assert (len(site.state.ignored), site.state.ignored[0]) == (MAX_IGNORED, Span(START, START + 210))
    site.configure(**site.config | {"source": TOPIC})
    code, _, error = site.cli("ignore", "--undo", "--reason=x", f"--since={START + 50}", f"--until={START + 60}")
    assert (code, "would divide a span" in error, site.state.ignored[0]) == (1, True, Span(START, START + 210))


def test_a_mistyped_end_is_pointed_out_and_the_command_shown_takes_it_back(site):
    site.configure(**site.config | {"source": TOPIC})
    code, _, told = site.cli("ignore", "--reason", "x", "--since", "1h", "--until", "2072-01-01")
    assert (code, "that span ends in" in told) == (0, True)
    undo = told.split("`")[1].split()[1:]
    assert site.ok(*undo)["outcome"] == "unignored"
    (span,) = site.state.ignored
    assert span.until - span.since == pytest.approx(3600, abs=60)
    code, _, error = site.cli(*undo)
    assert (code, "no rows in that time are ignored" in error) == (1, True)


def test_a_refit_reads_a_span_that_is_no_longer_ignored(site):
    ignore(site, START + 0.5, START + 9000.5)
    ignore(site, START + 500, START + 2500, "--undo")
    assert site.state.ignored == (Span(START + 0.5, START + 500), Span(START + 2500, START + 9000.5))
    assert refit(site, history(site.folder, healthy(3000))).outcome == "promoted"
    ignore(site, START, START + 9000, "--undo")  # as `status` shows the times
    assert site.state.ignored == ()


@pytest.mark.parametrize(
    ("arguments", "words"), [(["--since", "2h"], "file source"), (["--since", "1h", "--until", "2h"], "not before")]
)
def test_a_span_that_means_nothing_is_refused(site, arguments, words):
    code, _, error = site.cli("ignore", "--reason", "x", *arguments)
    assert (code, words in error, site.state.ignored) == (2, True, ())
