import os
from pathlib import Path

import pytest

from tests.services.tools import unavailable

# No test may reach for the credentials or the metadata address of the machine that it runs on.
for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_", "DRIFTMON_"))]:
    del os.environ[name]
# Tests run several processes side by side, and BLAS threads would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest_plugins = ["tests.services.kafka", "tests.services.postgres", "tests.services.s3"]


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("SHARED_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        unavailable(f"the public data sets are not in {folder}; set SHARED_DATA to their folder")
    return folder


def pytest_collection_modifyitems(items):
    """The fault tests are long and mostly wait, so they start first, and the others run beside them."""
    items.sort(key=lambda item: item.path.parent.name != "faults")
