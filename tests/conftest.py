from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests share fits within a file, and in the contract within a model: keep those together."""
    for item in items:
        group = item.callspec.params["name"] if item.path.stem == "test_contract" else item.path
        item.add_marker(pytest.mark.xdist_group(str(group)))


@pytest.fixture(scope="session")
def shared_data():
    """Local copies of the publishers' benchmark files, which the repository may not hold."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"needs copies of the benchmark files in {folder}")
    return folder
