import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from roadgraph.cli.app import main

os.environ.setdefault("MPLBACKEND", "Agg")


def pytest_runtest_setup(item):
    if item.get_closest_marker("realdata") and not os.environ.get("ROADGRAPH_DATA"):
        pytest.skip("ROADGRAPH_DATA is not set")
    if item.get_closest_marker("hub") and not os.environ.get("ROADGRAPH_HUB_TESTS"):
        pytest.skip("ROADGRAPH_HUB_TESTS is not set")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, for tests marked realdata."""
    return Path(os.environ["ROADGRAPH_DATA"])


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; gives .code, .out and .err."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def dask_client():
    """A client of a real Dask scheduler with two workers, on loopback."""
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
