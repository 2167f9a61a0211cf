import contextlib
import os

import pytest

from tests.faults.promises import UNHURRIED_SECONDS
from tests.faults.site import Site
from tests.services.kafka import Broker


@pytest.fixture
def open_site(request, tmp_path, postgres):
    """Opens a settled site. SEED in the environment chooses the data, the faults' moments and their victims."""
    seed = os.environ.get("SEED", "1")
    print(f"seed {seed}", flush=True)
    with contextlib.ExitStack() as stack:

        def opened(store, own_broker=False, **options):
            broker = stack.enter_context(Broker(tmp_path / "kafka")) if own_broker else request.getfixturevalue("kafka")
            s3 = request.getfixturevalue("s3") if store == "s3" else None
            site = stack.enter_context(Site(tmp_path, f"{seed} {request.node.name}", broker, postgres, s3, **options))
            stack.callback(lambda: print(site.summary()))
            site.settle(seconds=UNHURRIED_SECONDS)
            return site

        yield opened
