from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests share fits within a file, and in the contract within a model: keep those together."""
    for item in items:
        group = item.callspec.params["name"] if item.path.stem == "test_contract" else item.path
        # Workers are slow to start, so one process of the test run hosts them.
        group = "cluster" if "cluster" in item.fixturenames else group
        item.add_marker(pytest.mark.xdist_group(str(group)))


@pytest.fixture(scope="session")
def shared_data():
    """Local copies of the publishers' benchmark files, which the repository may not hold."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"needs copies of the benchmark files in {folder}")
    return folder


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on this machine, which are replaced if they die."""
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as started:
        yield started


@pytest.fixture
def client(cluster):
    """Makes `cluster` Dask's scheduler for one test."""
    from distributed import Client

    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected
