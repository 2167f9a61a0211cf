"""The faults. Each takes a settled site, does its harm, ends it, and has all seven promises checked."""

import contextlib
import math
import socket
import time

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions

from monitor.daemon.http import MAX_CONNECTIONS
from monitor.storage.open import open_objects
from tests.faults.promises import HEALTHY, UNHURRIED_SECONDS
from tests.faults.site import Site
from tests.services.clock import set_clock
from tests.services.tools import eventually

# A refit makes at least this many writes between its claim and its promotion.
STEPS = 16
POSTGRES_STEPS = range(9, 14)


def job_held(site, step=None, cause=Site.drift):
    """Start a job, and return its runner once that has stopped before a write. None if the job has fewer writes."""
    site.fleet.set_trap(site.random.randrange(STEPS) if step is None else step)
    cause(site)

    def pending(scraped):
        state = site.history.read()
        if not site.fleet.held():
            yield from site.incidents.pending(scraped)
            yield from site.history.pending()
            yield from ["promise 6: a job is still in hand"] * bool(state.job)

    site.until(pending, UNHURRIED_SECONDS)
    if held := site.fleet.clear_trap():
        site.say(f"held before: {held.step}")
        site.steps.append(held.step)
    site.check()
    return held


def forced_refit(site):
    _learn(site, "refit", site.drifted_at)


def accept(site):
    """A person accepts a shift, which asks for no refit."""
    site.world.shift()
    site.drifted_at = time.time()
    _learn(site, "accept", site.drifted_at)


def _learn(site, command, changed_at):
    """On enough rows from after the change that it is not refused."""
    since = math.ceil(changed_at + 1)
    eventually(lambda: time.time() > since)
    enough = len(site.feeder.delivered) + site.project.config["refit"]["min_rows"] + 100
    eventually(lambda: len(site.feeder.delivered) > enough)
    site.request(command, "--since", since)


def catch_up(site):
    site.add_vectors(10)


def kill_at(site, step=None, cause=Site.drift):
    """SIGKILL the runner and a watcher together. Returns False if the job has no such step."""
    if held := job_held(site, step, cause):
        for service in {site.fleet.owner(held.pid), site.random.choice(site.fleet.watchers)}:
            site.fleet.replace(service)
        site.check()
    site.settle(held and "kill at a step")
    return bool(held)


def kill_in_a_return(site, step):
    """A drift is refitted, and then its cause ends. The stored vectors change meanwhile."""
    site.drift()
    site.settle(seconds=UNHURRIED_SECONDS)
    site.add_vectors(10)
    return kill_at(site, step, Site.mend)


def kill_in_an_accept(site, step):
    site.drift()
    site.settle(seconds=UNHURRIED_SECONDS)
    before, struck = site.history.read().pin, kill_at(site, step, accept)
    assert site.history.read().pin != before, "promise 4: the shift was not accepted"
    return struck


def kill_in_a_hold(site):
    """Every process is replaced while the candidate waits, which the watchers must have shown."""
    site.drift()
    holding = 'job_info{kind="refit",phase="holding"}'
    site.until(
        lambda scraped: ["promise 7: no watcher shows a hold"] * (not any(holding in s for s in scraped.values()))
    )
    for service in site.fleet.services:
        site.fleet.replace(service)
    site.settle("kills in a hold")


def kill_at_random(site, kills):
    site.random.choice([Site.drift] * 3 + [forced_refit, catch_up])(site)
    for _ in range(kills):
        time.sleep(site.random.uniform(0, 1.5))
        job = site.history.read().job
        busy = [w for w in site.fleet.workers if job and job.claim and job.claim.runner.endswith(f":{w.process.pid}")]
        site.fleet.replace(site.random.choice(site.fleet.services + busy * 2))
        site.check()
    site.settle("kills at random")


def freeze_at(site, step=None):
    """The runner sleeps until another has finished its job, and then makes the write that it was about to."""
    if held := job_held(site, step):
        job = site.history.read().job
        waiting = ["promise 6: no runner took the job over"]
        site.until(lambda _: waiting if job and job.id not in site.history.outcomes else [])
        site.fleet.wake(held)
    site.settle(held and "frozen runner")
    return bool(held)


def roll_back(site):
    if site.history.read().pin == "v1":
        site.drift()
        site.settle(seconds=UNHURRIED_SECONDS)
    held = job_held(site)
    job = site.request("rollback", "v1")
    site.history.read()
    site.history.owed = site.history.promotions
    site.fleet.wake(held)
    site.until(lambda _: site.history.pending())
    assert site.history.outcomes[job].outcome == "rolled_back", f"promise 4: {site.history.outcomes[job]}"
    site.shown("that v1 has drifted", lambda s: s.get('model_info{version="v1"}') and s['state{state="drifted"}'])
    for watcher in site.fleet.watchers:
        watcher.until(lambda now: now["refit"])
    state = site.history.read()
    refits = [job for job in (state.job, state.waiting) if job and job.spec.kind == "refit"]
    assert not refits, f"promise 3: the same drift is refitted again after a rollback: {refits}"
    site.check()
    site.history.owed += 1
    site.project.run("resume")
    site.settle("rollback in a job")


def _source_shown_down(site):
    site.shown("that the broker is down", lambda samples: samples.get("source_up") == 0 and not samples[HEALTHY])


def broker_down_at_start(site):
    site.broker.kill()
    site.fleet.replace(site.fleet.watchers[0])
    _source_shown_down(site)
    site.broker.start()
    site.settle("broker killed, and down at start")


def broker_restarted(site):
    site.drift()
    time.sleep(site.random.uniform(0, 2))
    site.broker.stop()
    site.broker.start()
    site.settle("broker restarted")


def broker_stalled(site):
    with site.broker.stalled():
        _source_shown_down(site)
    site.settle("broker stalled")


def rebalance(site):
    site.drift()
    newcomer = site.fleet.add("watcher")
    site.shown("a share of the partitions", lambda samples: samples["source_partitions"])
    leaver = site.random.choice([watcher for watcher in site.fleet.watchers if watcher is not newcomer])
    assert leaver.stop(30) == 0
    site.fleet.remove(leaver)
    site.settle("rebalances")


def partitions_added(site):
    site.feeder.stop()
    count = site.feeder.partitions = site.feeder.partitions + 1
    site.broker.admin.create_partitions([NewPartitions(site.topic, count)])[site.topic].result(60)
    eventually(lambda: len(site.broker.ends(site.topic)) == count, ignoring=(KafkaException,))
    site.feeder.start()
    site.drift()
    site.settle("partition added")


def topic_made_again(site):
    """Rows that are deleted unread leave no trace to count, so the old topic is read to its end first."""
    site.feeder.stop()
    site.until(lambda _: site.rows.pending(len(site.feeder.delivered), {}, {}))
    site.broker.admin.delete_topics([site.topic])[site.topic].result(60)
    if site.random.random() < 0.5:
        _source_shown_down(site)
    eventually(lambda: site.topic not in site.broker.topics())
    site.broker.topic(site.feeder.partitions, site.topic)
    site.feeder.start()
    site.drift()
    site.settle("topic made again")


def retention_first(site):
    for watcher in list(site.fleet.watchers):
        site.fleet.remove(watcher)
    eventually(lambda: len(site.rows.unread(len(site.feeder.delivered))) > 300)
    site.feeder.stop()
    ends = [TopicPartition(site.topic, *end) for end in site.broker.ends(site.topic).items()]
    for deleted in site.broker.admin.delete_records(ends).values():
        deleted.result(60)
    removed = site.rows.unread(len(site.feeder.delivered))
    site.feeder.start()
    site.fleet.add("watcher")
    uncounted = [f"promise 1: {len(removed)} rows that retention removed were not counted"]
    skipped = 'rows_total{outcome="skipped"}'
    site.until(lambda scraped: uncounted * (sum(s.get(skipped, 0) for s in scraped.values()) < len(removed)))
    site.rows.excuse(removed)
    site.fleet.add("watcher")
    site.settle("retention before reading")


def store_failing(site, trouble):
    held = job_held(site)
    with site.gate.failing(trouble):
        site.fleet.wake(held)
        site.shown(f"that the store is {trouble}", lambda samples: samples["store_up"] == 0)
        site.check()
    site.settle(f"store {trouble}")


def store_corrupted(site):
    """A bit flips in the newest ledger entry, and then in the pinned model. Each is put right from a copy."""
    objects = open_objects(site.store)

    @contextlib.contextmanager
    def damaged(key):
        whole = objects.get(key)
        at = site.random.randrange(len(whole) // 2, len(whole) - 30)
        objects.put(key, whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        yield
        objects.put(key, whole)

    def spoil_newest(scraped):
        """Again if an entry that was already on its way comes after the damaged one."""
        if (key := objects.list("ledger")[-1].key) not in spoilt:
            spoilt.add(key)
            stack.enter_context(damaged(key))
        if any(samples.get("store_up") != 0 for samples in scraped.values()):
            yield "promise 6: the metrics do not show a damaged ledger"

    spoilt = set()
    with contextlib.ExitStack() as stack:
        site.until(spoil_newest, readable=False)
    with damaged(f"models/{site.history.read().pin}.model"):
        for watcher in list(site.fleet.watchers):
            site.fleet.replace(watcher)
        site.shown("a damaged model", lambda samples: not (samples["model_reload_success"] or samples[HEALTHY]), False)
    site.drift()
    site.settle("store corrupted")


def postgres_restarted(site):
    """The runner is held at one of its writes to the table, and goes on when the server has crashed."""
    held = job_held(site, site.random.choice(POSTGRES_STEPS))
    site.postgres.stop()
    try:
        site.fleet.wake(held)
        waiting = ["promise 6: the status does not show the outage"]
        site.until(lambda _: waiting * ("outage" not in str(site.project.json("status")["job"])), readable=False)
    finally:
        site.postgres.start()
    site.settle("PostgreSQL restarted")


def clock_jump(site, offset):
    """The fleet's clock goes to this offset from true time in the middle of a job, and stays there."""
    held = job_held(site)
    set_clock(site.clock, offset)
    jumped = time.time() + offset
    site.shown("the new time", lambda samples: abs(samples.get("last_row_timestamp_seconds", 0) - jumped) < 600)
    site.fleet.wake(held)
    site.settle("clock jump")


def crowded_http(site):
    """Clients that never finish a request, and others that never read the answer, during a refit."""
    site.drift()
    with contextlib.ExitStack() as stack:
        for watcher in site.fleet.watchers:
            for _ in range(4 * MAX_CONNECTIONS):
                client = stack.enter_context(socket.create_connection(("127.0.0.1", watcher.port), 30))
                client.sendall(site.random.choice([b"", b"GET /met", b"GET / HTTP/1.0\r\n\r\n"]))
        site.settle("slow and numerous HTTP clients")


def wrong_paths(site):
    """The config sends the projections into the raw vectors, and a person asks for a refit."""
    good, raw = site.project.config, site.places["files"].settings["input"]
    for name, output in ("files", site.random.choice([raw, f"{raw}/day=0"])), ("table", "items"):
        targets = [target | {"output": output} if target["name"] == name else target for target in good["reproject"]]
        site.project.configure(**good | {"reproject": targets})
        site.project.run("refit", "--reason", "wrong paths", "--wait", "--set", "refit.runner=inline", status=None)
        site.raw.check()
    site.project.configure(**good)
    site.settle("outputs aimed at raw data")
