import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.errors import Unavailable
from tests.services.dask import Cluster
from tests.support.targets import ParquetPlace, assert_projects, fence, model, vectors


def test_a_worker_killed_midway_costs_only_its_shard(tmp_path, s3):
    place = ParquetPlace(tmp_path, s3.bucket())
    place.add([*vectors(600), None])
    with ThreadPoolExecutor(1) as pool, Cluster() as cluster:
        doomed = cluster.start("doomed")
        sync = pool.submit(place.target(scheduler=cluster.address).sync, model(), None, fence())
        assert doomed.wait(120) == -signal.SIGKILL
        midway = place.written()
        assert sum(info.key.startswith("v1/day=") for info in midway) == 2
        cluster.start("worker")
        generation = sync.result(120)
    assert set(midway) < set(place.written())
    assert generation.rejected_ids == ("600",)
    del place.raw[600]
    assert_projects(place.read(generation.location), model(), place.raw)


def test_a_scheduler_that_dies_is_an_outage(tmp_path):
    place = ParquetPlace(tmp_path, tmp_path)
    place.add(vectors(10))
    reports = []
    with Cluster() as cluster:

        def kill_once_submitted(*counts):
            reports.append(counts)
            if len(reports) == 2:
                cluster.scheduler.kill()

        with pytest.raises(Unavailable, match="Dask scheduler"):
            place.target(scheduler=cluster.address).sync(model(), None, fence(progress=kill_once_submitted))
