import os
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
os.environ.setdefault("NEUROJAX_CACHE", str(Path(tempfile.gettempdir()) / "neurojax-test-cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real cohorts. Without it a test skips, or fails under NEUROJAX_NO_SKIPS."""
    folder = Path(os.environ.get("NEUROJAX_TEST_DATA", ROOT / "../shared/data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no real cohorts in {folder}; set NEUROJAX_TEST_DATA")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NEUROJAX_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share fixtures and compilations run in one worker: a file, or one config's."""
    for item in items:
        every_method = item.path.name == "test_every_method.py"
        group = item.callspec.params["study"] if every_method else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
