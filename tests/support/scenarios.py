"""Histories of metrics, each with exactly the alerts that must be firing at its end. One sample is a minute."""

from typing import NamedTuple, get_args

from monitor.detection.verdict import State

HOUR = 3600


class Scenario(NamedTuple):
    series: dict
    firing: tuple = ()
    minutes: int = 40


def replica(state="healthy", *, name="a", monitor="shop", namespace="prod", rate=100, version="v1", **more):
    """`more` has signals' values (each limit is 2) and `metrics`: a constant, promtool's notation, or None for none."""
    metrics = {
        **{f'state{{state="{each}"}}': int(each == state) for each in get_args(State)},
        'rows_total{outcome="scored"}': f"0+{rate * 60}x60",
        "last_row_timestamp_seconds": "0+60x60" if rate else 0,
        **dict.fromkeys(["source_up", "store_up", "config_reload_success", "model_reload_success"], 1),
        "source_lag_rows": 0,
        "source_partitions": 1,
    }
    if version:
        metrics |= {f'model_info{{version="{version}"}}': 1, 'pin_info{version="v1"}': 1}
    if state != "warming":
        metrics["window_rows"] = 1000
        for signal in ("error", "t2", "residual"):
            metrics[f'window_value{{signal="{signal}"}}'] = more.pop(signal, 1)
            metrics[f'window_limit{{signal="{signal}"}}'] = 2
    metrics |= more.pop("metrics", {})
    assert not more
    series = {}
    for selector, values in metrics.items():
        metric, _, own = selector.partition("{")
        labels = f'namespace="{namespace}",monitor="{monitor}",instance="{name}",{own or "}"}'
        if values is not None:
            series[f"driftmon_{metric}{{{labels}"] = values if isinstance(values, str) else f"{values}+0x60"
    return series


def having(metrics, *firing):
    return Scenario(replica(metrics=metrics), firing)


def until(minute, series):
    """The replica stops answering."""
    return {name: values.replace("x60", f"x{minute} stale") for name, values in series.items()}


def fault(kind, value=1, feature="price"):
    return {f'feature_fault{{feature="{feature}",fault="{kind}"}}': value}


def outside(share, baseline, limit, feature="city", test="Rome", signal="category"):
    """A share that is outside its limits, in a signal whose own statistic is a z-score."""
    labels = f'{{signal="{signal}",feature="{feature}",test="{test}"}}'
    figures = {
        f"test_share_ratio{labels}": share,
        f"test_baseline_ratio{labels}": baseline,
        f"test_limit_ratio{labels}": limit,
    }
    return figures | {f'window_value{{signal="{signal}"}}': 20, f'window_limit{{signal="{signal}"}}': 4}


def segment(value="acme", score=9):
    return {f'segment_score{{column="tenant",value="{value}",features="price"}}': score}


def job(phase, requested=0):
    return {f'job_info{{kind="refit",phase="{phase}"}}': 1, "job_requested_timestamp_seconds": requested}


def ended(outcome, time=0):
    return {f'last_job_info{{kind="refit",outcome="{outcome}"}}': 1, "last_job_timestamp_seconds": time}


def target(behind=0, checked="0+60x60"):
    return {'projection_behind{target="x"}': behind, 'projection_checked_timestamp_seconds{target="x"}': checked}


def refreshed(time, every=5):
    return {'projection_current_timestamp_seconds{target="x"}': time, 'projection_interval_seconds{target="x"}': every}


def recall(value):
    labels = '{target="x",sample="documents"}'
    return {f"projection_recall_ratio{labels}": value, f"projection_recall_baseline_ratio{labels}": 0.9}


def states(*spells):
    """Each spell is a state and its minutes."""
    return {
        f'state{{state="{each}"}}': " ".join(f"{int(state == each)}+0x{minutes - 1}" for state, minutes in spells)
        for each in get_args(State)
    }


def three(state, **more):
    return replica(state, **more) | replica(state, name="b", **more) | replica(state, name="c", **more)


def moved(minute):
    return {'pin_info{version="v1"}': f"1+0x{minute} stale", 'pin_info{version="v2"}': f"_x{minute + 1} 1+0x60"}


def automatic_refit(state, began, pinned, accepted):
    """The minutes at which the state is entered, v2 is pinned, and a person accepts it. v2 is ready in a minute."""

    def spell(inside, outside, start, stop):
        return " ".join(str(inside if start <= minute < stop else outside) for minute in range(accepted + 10))

    metrics = states(("healthy", began), (state, pinned - began), ("healthy", accepted))
    metrics['job_info{kind="refit",phase="holding"}'] = spell(1, "stale", began + 1, pinned)
    metrics["pin_unaccepted"] = spell(1, 0, pinned, accepted)
    for info in "model_info", "pin_info":
        metrics[f'{info}{{version="v1"}}'] = spell(1, "stale", 0, pinned)
        metrics[f'{info}{{version="v2"}}'] = spell("stale", 1, 0, pinned)
    series = replica(metrics=metrics, **{"error" if state == "drifted" else "t2": spell(5, 1, began, pinned)})
    return {name: values.replace("x60", f"x{accepted + 10}") for name, values in series.items()}


OTHERS = replica(name="b") | replica(name="c")

SCENARIOS = {
    "healthy": Scenario(three("healthy")),
    "drift on three replicas is one page": Scenario(three("drifted", error=5, residual=9), ("Drifted",)),
    "a large drift on one replica": Scenario(replica("drifted", error=9) | OTHERS, ("Drifted",)),
    "over the limit, but not yet for long enough": Scenario(replica(error=5)),
    "one keyed replica is over, the topic is not": Scenario(replica("drifted", error=3) | OTHERS),
    "each keyed replica is over a limit, the topic is not": Scenario(
        replica("drifted", error=3) | replica("shifted", name="b", t2=3) | replica("shifted", name="c", residual=3)
    ),
    "a quiet replica counts for little": Scenario(replica("drifted", error=9, rate=1) | OTHERS),
    "a busy replica counts for much": Scenario(replica("drifted", error=3, rate=5000) | OTHERS, ("Drifted",)),
    "a drift stays while the topic rests": Scenario(replica("drifted", error=3, rate=0), ("Drifted",)),
    "the other replicas have just restarted": Scenario(replica("drifted", error=3) | replica("warming", name="b")),
    "a spare replica hides nothing": Scenario(
        replica("drifted", error=3) | replica("warming", name="b", rate=0), ("Drifted",)
    ),
    "a restart does not end the page": Scenario(until(37, replica("drifted", error=3)), ("Drifted",)),
    "another monitor's health hides nothing": Scenario(
        replica("drifted", error=3) | three("healthy", monitor="other") | three("healthy", namespace="staging"),
        ("Drifted",),
    ),
    "a nightly batch, after a restart": Scenario(three("drifted", error=48, rate=0), ("Drifted",)),
    "a drift whose error sinks under the limit is still one alert": Scenario(
        replica(error="3+0x21 1.9+0x40", t2=5, metrics=states(("drifted", 22), ("shifted", 40))), ("Drifted",)
    ),
    "a drift that ends": Scenario(replica(error="3+0x19 1+0x40", metrics=states(("drifted", 20), ("healthy", 40)))),
    "a candidate for a shift is about to be pinned": Scenario(
        three("shifted", t2=5, metrics=job("holding")), ("Drifted",)
    ),
    "a candidate for one keyed replica is about to be pinned": Scenario(
        replica("drifted", error=3, metrics=job("holding", -13 * HOUR)) | OTHERS, ("Drifted",)
    ),
    "routine syncs come between the scrapes of a held candidate": having(
        {
            'job_info{kind="refit",phase="holding"}': "1 1 stale " * 20,
            'job_info{kind="sync",phase="running"}': "stale stale 1 " * 20,
        },
        "Drifted",
    ),
    "a job goes on after a long hold": having(job("running", -25 * HOUR) | {"job_promote_timestamp_seconds": 0}),
    "shifted": Scenario(three("shifted", t2=5), ("Shifted",)),
    "a category's value surges": Scenario(three("shifted", metrics=outside(0.5, 0.3, 0.4)), ("Shifted",)),
    "a category's value vanishes": Scenario(three("shifted", metrics=outside(0, 0.3, 0.2)), ("Shifted",)),
    "the topic is keyed by a category": Scenario(
        replica("shifted", metrics=outside(0.9, 0.3, 0.4))
        | replica("shifted", name="b", metrics=outside(0, 0.3, 0.2))
        | replica("shifted", name="c", metrics=outside(0, 0.3, 0.2))
    ),
    "a value vanishes from a topic that is keyed by it": Scenario(
        replica("stale", rate=0, metrics=outside(0.9, 0.3, 0.4))
        | replica("shifted", name="b", metrics=outside(0, 0.3, 0.2)),
        ("Shifted",),
    ),
    "one keyed replica holds a tail, which has no lower limit": Scenario(
        replica("shifted", metrics=outside(0.75, 0.25, 0.32)) | OTHERS
    ),
    "one partition's rows are far out": Scenario(
        replica("shifted", metrics=outside(0.3, 0.002, 0.02)) | OTHERS, ("Shifted",)
    ),
    "a small segment moves on one replica": Scenario(replica("shifted", metrics=segment()) | OTHERS, ("Shifted",)),
    "a segment is over, but not yet for long enough": having(segment()),
    "a share is over, but not yet for long enough": Scenario(three("healthy", metrics=outside(0.5, 0.3, 0.4))),
    "each replica reads its own healthy segments": Scenario(
        replica(t2=2.5, metrics=outside(0.6, 0.3, 0.4) | {"window_partial": 1})
        | replica(name="b", metrics=outside(0, 0.3, 0.2) | {"window_partial": 1})
    ),
    "their mix changes": Scenario(
        replica(rate=900, metrics=outside(0.6, 0.3, 0.4) | {"window_partial": 1})
        | replica(name="b", metrics=outside(0, 0.3, 0.2) | {"window_partial": 1}),
        ("Shifted",),
    ),
    "one replica's share is a little over": Scenario(replica("shifted", metrics=outside(0.42, 0.3, 0.4)) | OTHERS),
    "one partition repeats a row": Scenario(
        replica("broken", metrics=fault("duplicates", 0.3, "")) | OTHERS, ("BrokenInput",)
    ),
    "a default value everywhere": Scenario(three("broken", metrics=fault("spike", 0)), ("BrokenInput",)),
    "each keyed replica has its own common value": Scenario(
        replica("broken", metrics=fault("spike", 1)) | replica("broken", name="b", metrics=fault("spike", 2))
    ),
    "a unit change is one page": Scenario(
        three("broken", error=99, t2=99, metrics=fault("rescaled")), ("BrokenInput",)
    ),
    "a unit change on one replica": Scenario(
        replica("broken", error=9, metrics=fault("rescaled"))
        | replica("drifted", name="b", error=3)
        | replica(name="c"),
        ("BrokenInput",),
    ),
    "invalid rows on one replica": Scenario(replica("broken", metrics=fault("invalid")) | OTHERS, ("BrokenInput",)),
    "missing everywhere": Scenario(three("broken", metrics=fault("missing")), ("BrokenInput",)),
    "one keyed replica lacks a feature": Scenario(replica("broken", metrics=fault("missing")) | OTHERS),
    "stuck everywhere": Scenario(three("broken", metrics=fault("stuck", 0)), ("BrokenInput",)),
    "each keyed replica has its own constant": Scenario(
        replica("broken", metrics=fault("stuck", 1))
        | replica("broken", name="b", metrics=fault("stuck", 2))
        | replica("broken", name="c", metrics=fault("stuck", 3))
    ),
    "the producers stopped during a drift": Scenario(three("stale", error=5, rate=0), ("Stale",)),
    "a stuck reader with a backlog is one alert": Scenario(
        replica("stale", rate=0, metrics={"source_lag_rows": 10**6}), ("Stale",)
    ),
    "the broker was down from the start": Scenario(replica("warming", rate=0, metrics={"source_up": 0}), ("Stale",)),
    "another program holds all the partitions": Scenario(
        replica("warming", rate=0, metrics={"source_partitions": 0}), ("Stale",)
    ),
    "a spare replica has no partition": Scenario(replica("warming", rate=0, metrics={"source_partitions": 0}) | OTHERS),
    "one idle partition": Scenario(replica("stale", error=50, rate=0) | OTHERS),
    "one idle partition, just after a refit": Scenario(replica("stale", rate=0) | replica("warming", name="b")),
    "every replica is gone": Scenario(until(10, three("drifted", error=5)), ("Absent",)),
    "never answered": Scenario(
        {'up{job="driftmon",namespace="prod",monitor="shop",instance="a"}': "0+0x60"}, ("Absent",)
    ),
    "one process serves many monitors": Scenario(
        replica() | replica(monitor="other") | {'up{job="driftmon",namespace="prod",instance="a"}': "1+0x60"}
    ),
    "one replica is gone": Scenario(until(10, replica()) | OTHERS),
    "the store was down from the start": Scenario(
        replica("warming", version=None, rate=0, metrics={"store_up": 0, "model_reload_success": 0, "source_up": None}),
        ("NoModel",),
    ),
    "the first fit is under way": Scenario(replica("warming", version=None, rate=0), minutes=10),
    "the store went down": having({"store_up": 0}, "StoreDown"),
    "the store blinked": having({"store_up": "1+0x37 0+0x20"}),
    "a long backlog": having({"source_lag_rows": 40_000}, "FallingBehind"),
    "a short backlog": having({"source_lag_rows": 20_000}),
    "a job failed": having(ended("failed"), "JobFailed"),
    "a job failed long ago": having(ended("failed", -7 * HOUR)),
    "no worker takes the job": having(job("requested"), "JobStuck"),
    "the worker went silent": having(job("stalled"), "JobStuck"),
    "a job never ends": having(job("running", -13 * HOUR), "JobStuck"),
    "a job is running": having(job("running")),
    "a request waits for rows": having(job("waiting", -5 * HOUR)),
    "a gate refused": having(ended("rejected"), "RefitRejected"),
    "too few rows came": having(ended("expired"), "RefitRejected"),
    "a spike passed": having(ended("dismissed")),
    "a candidate waits": having(ended("proposed") | {'candidate_info{version="v2"}': 1}, "AwaitingApproval"),
    "a candidate was dealt with": having({'candidate_info{version="v2"}': "1+0x20 stale"}),
    "the pin moved": having(moved(35), "ModelReplaced"),
    "the pin moved a while ago": having(moved(15)),
    "the first model": having({'pin_info{version="v1"}': "_x35 1+0x20"}),
    "a replica did not follow": Scenario(replica(version="v2") | OTHERS, ("VersionsDiffer",)),
    "two monitors have their own versions": Scenario(replica(version="v2") | replica(monitor="other")),
    "a target stays behind": having(target(behind=1), "ProjectionsBehind"),
    "no worker checks the target": having(target(checked=-4 * HOUR), "ProjectionsBehind"),
    "a target catches up": having(target(behind="1+0x20 0 0 1+0x30")),
    "a target is not refreshed": having(target(behind=1) | refreshed(0), "ProjectionsStale"),
    "a target is refreshed": having(refreshed("0+60x60")),
    "a target is refreshed seldom, as configured": having(refreshed(0, every=900)),
    "recall fell": having(recall(0.68), "RecallFell"),
    "recall wavers": having(recall(0.88)),
    "one low measurement of recall": having(recall("0.9+0x20 0.8+0x15 0.9+0x20")),
    "an unaccepted version that the anchor would pass": having(
        {"pin_unaccepted": 1, "anchor_error": 1, "anchor_limit": 2}, "Unaccepted"
    ),
    "a version was accepted": having({"pin_unaccepted": "1+0x20 0+0x40", "anchor_error": 5, "anchor_limit": 2}),
    "a partition is offline": Scenario(
        replica(metrics={"source_partitions_offline": 1}) | OTHERS, ("PartitionsOffline",)
    ),
    "every partition is offline": Scenario(
        replica("stale", rate=0, metrics={"source_partitions_offline": 1}), ("Stale",)
    ),
    "a leader was elected": having({"source_partitions_offline": "0+0x39 1+0x20"}),
    "a bad config": having({"config_reload_success": 0}, "ReloadFailed"),
    "a corrupt model": having({"model_reload_success": 0}, "ReloadFailed"),
    "a bad config, soon mended": having({"config_reload_success": "1+0x30 0+0x3 1+0x20"}),
}
