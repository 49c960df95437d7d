import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the project."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("BAYESLOGIC_DATA", beside))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; BAYESLOGIC_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def client():
    """A Dask cluster of two worker processes, shared by all tests."""
    from cluster import local_cluster

    with local_cluster() as connected:
        yield connected


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write
