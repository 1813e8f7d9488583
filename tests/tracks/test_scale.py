"""However a run is shared out, stopped and resumed, it gives the graph of a plain run."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import roadgraph as rg
from roadgraph.io import tracks as reader
from roadgraph.tracks import drawing, network, usage


@pytest.fixture(scope="module")
def fixes():
    return rg.simulate.simulate_tracks(rg.sample(), trips=60)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(reader, "BATCH_FIXES", 2000)
    monkeypatch.setattr(reader, "PART_FIXES", 400)
    monkeypatch.setattr(network, "_BAND_CELLS", 6000)
    monkeypatch.setattr(usage, "_CHUNK_FIXES", 100)
    monkeypatch.setattr(drawing, "_STEPS_PER_THREAD", 100)


def assert_same(graph, other):
    assert graph.length_km > 5
    pd.testing.assert_frame_equal(graph.edges, other.edges, check_exact=True)
    assert graph.meta == other.meta


class Watched(ThreadPoolExecutor):
    """Counts its jobs, and fails those for which `fails` is true."""

    def __init__(self, fails=lambda count: False):
        super().__init__(2)
        self.fails, self.jobs = fails, 0

    def submit(self, job):
        self.jobs += 1
        return super().submit((lambda: 1 / 0) if self.fails(self.jobs) else job)


def run(fixes, fails=lambda count: False, resume=None, **options):
    with Watched(fails) as executor:
        graph = rg.from_tracks(fixes, tiling=rg.Tiling(executor=executor, resume=resume), **options)
    return graph, executor.jobs


@pytest.mark.parametrize("vehicles", [1, 20])
def test_workers_and_tiles_change_nothing(fixes, vehicles):
    fixes = fixes.assign(vehicle_id=fixes.vehicle_id % vehicles)
    alone = rg.from_tracks(fixes, tiling=rg.Tiling(workers=1))
    assert alone.edges.vehicles.max() <= vehicles
    assert_same(rg.from_tracks(fixes, tiling=rg.Tiling(size=100, workers=3)), alone)


def test_a_failed_part_is_retried_then_reported(fixes):
    assert_same(run(fixes, lambda count: count % 9 == 1)[0], rg.from_tracks(fixes))
    with pytest.raises(rg.TileError, match=r"Drawing tracks: part 1 of \d+ failed 3 times: division by zero"):
        run(fixes, lambda count: True)


def test_a_stopped_run_resumes(fixes, tmp_path):
    expected, jobs = run(fixes)
    with pytest.raises(rg.TileError, match="Matching"):
        run(fixes, lambda count: count >= jobs - 1, tmp_path)
    damaged = min(tmp_path.glob("*/*.npz"))
    damaged.write_bytes(damaged.read_bytes()[:80])
    for left in (3, 0):
        graph, jobs = run(fixes, resume=tmp_path)
        assert_same(graph, expected)
        assert jobs == left


def test_a_resumed_run_reuses_nothing_from_other_inputs_or_settings(fixes, tmp_path, monkeypatch):
    before = run(fixes, resume=tmp_path)[0]
    slower = fixes.time.min() + 1.5 * (fixes.time - fixes.time.min())
    for table, options in [
        (fixes.assign(lon=fixes.lon + 1e-5), {}),
        (fixes.assign(time=slower), {}),
        (fixes.assign(vehicle_id=fixes.vehicle_id // 2), {}),
        (fixes, {"min_vehicles": 2}),
        (fixes, {"method": "paper_filled"}),
    ]:
        graph = run(table, resume=tmp_path, **options)[0]
        assert_same(graph, rg.from_tracks(table, **options))
        assert not graph.edges.equals(before.edges)
    weights = network.shipped_weights()
    monkeypatch.setitem(weights, "head_bias", weights["head_bias"] - 1)
    assert_same(run(fixes, resume=tmp_path)[0], rg.from_tracks(fixes))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_dask_gives_the_same_graph(fixes, dask_client):
    tiling = rg.Tiling(executor=dask_client.get_executor(pure=False))
    assert_same(rg.from_tracks(fixes, tiling=tiling), rg.from_tracks(fixes))
