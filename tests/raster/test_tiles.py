import multiprocessing
import os
import pickle
from concurrent.futures import Executor, Future, ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import roadgraph as rg
from roadgraph.raster.evidence import Evidence, SparseCells, Window
from tests.specimens import tangle


@pytest.fixture(scope="module")
def scene():
    """Noisy probabilities, with roads of many widths and a blank corner."""
    rng, graph = np.random.default_rng(0), tangle(0, 10, 6)
    drawn = rg.to_mask(graph, resolution_m=2, width_m=rng.uniform(2, 120, 6) ** rng.uniform(0.5, 1, 6))
    noise = ndimage.gaussian_filter(rng.normal(size=drawn.shape), 1.5)
    values = ndimage.gaussian_filter(drawn.values, 1) * 0.7 + noise
    values[np.add(*np.indices(drawn.shape)) < 170] = np.nan
    return rg.Raster(values, drawn.transform)


def assert_same(graph, other):
    pd.testing.assert_frame_equal(graph.edges, other.edges, check_exact=True)
    assert graph.footprint.equals_exact(other.footprint, 0)


class Watched(Evidence):
    """Counts its reads, and fails on those for which `fails` is true."""

    def __init__(self, raster, fails=lambda count: False, error=OSError):
        self.raster, self.fails, self.error, self.reads = raster, fails, error, 0
        self.shape, self.transform, self.crs = raster.shape, raster.transform, raster.crs

    def read(self, window):
        self.reads += 1
        if self.fails(self.reads):
            raise self.error("the disk went away")
        return self.raster.read(window)

    def identity(self):
        return self.raster.identity()


@pytest.mark.parametrize("size", [37, 64, 101, 250])
def test_tile_borders_change_nothing(scene, size):
    assert_same(rg.from_mask(scene, tiling=rg.Tiling(size)), rg.from_mask(scene))


def test_a_very_wide_road_crosses_tiles():
    mask = np.zeros((700, 500), bool)
    mask[200:380], mask[:, 100:108] = True, True
    graph = rg.from_mask(mask, resolution_m=0.1, tiling=rg.Tiling(96))
    assert_same(graph, rg.from_mask(mask, resolution_m=0.1))
    assert graph.edges.width_m.max() == pytest.approx(18, abs=0.2)


def test_sparse_cells_trace_as_the_dense_grid_does(scene):
    rows, columns = np.nonzero(scene.levels > 40)
    sparse = SparseCells(rows, columns, scene.values[rows, columns], scene.shape, scene.transform, None)
    assert np.array_equal(sparse.load().levels, scene.levels * (scene.levels > 40))
    assert_same(rg.from_mask(sparse, tiling=rg.Tiling(50)), rg.from_mask(sparse.load()))


def test_a_stopped_run_resumes_and_other_runs_reuse_nothing(scene, tmp_path):
    tiling = rg.Tiling(128, workers=1, resume=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        rg.from_mask(Watched(scene, lambda count: count > 8, KeyboardInterrupt), tiling=tiling)
    saved = sorted(tmp_path.glob("*/*.npz"))
    saved[0].write_bytes(saved[0].read_bytes()[:50])
    fresh, resumed, finished = Watched(scene), Watched(scene), Watched(scene)
    expected = rg.from_mask(fresh, tiling=rg.Tiling(128))
    assert_same(rg.from_mask(resumed, tiling=tiling), expected)
    assert_same(rg.from_mask(finished, tiling=tiling), expected)
    assert fresh.reads > resumed.reads > finished.reads == 0

    assert_same(rg.from_mask(scene, threshold=0.6, tiling=tiling), rg.from_mask(scene, threshold=0.6))
    flipped = rg.Raster(scene.values[::-1], scene.transform)
    assert_same(rg.from_mask(flipped, tiling=tiling), rg.from_mask(flipped))


def test_a_rewritten_file_is_not_resumed(scene, tmp_path):
    path, tiling = tmp_path / "m.tif", rg.Tiling(resume=tmp_path / "tiles")
    for raster in (scene, rg.Raster(scene.values[::-1], scene.transform)):
        rg.write_mask(raster, path)
        assert_same(rg.from_mask(path, tiling=tiling), rg.from_mask(raster))


def test_a_failed_tile_is_retried_then_reported(scene):
    tiling = rg.Tiling(200, workers=1)
    assert_same(
        rg.from_mask(Watched(scene, lambda count: count in (1, 2)), tiling=tiling), rg.from_mask(scene)
    )
    with pytest.raises(rg.TileError, match="rows 0-200, columns 0-200 failed 3 times: the disk went away"):
        rg.from_mask(Watched(scene, lambda count: True), tiling=tiling)


def test_a_worker_gets_only_its_own_pixels(scene):
    window = Window(100, 120, 150, 160)
    sent = pickle.dumps(scene.near(window))
    assert len(sent) < 6000
    assert np.array_equal(pickle.loads(sent).read(window).levels, scene.read(window).levels)


def test_processes_give_the_same_graph(scene):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert_same(rg.from_mask(scene, tiling=rg.Tiling(200, executor)), rg.from_mask(scene))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_dask_gives_the_same_graph_when_a_worker_is_killed(scene, tmp_path, cli, monkeypatch, dask_client):
    monkeypatch.setattr("roadgraph.raster.tiles._PATIENCE_S", 0.2)  # A slow cluster is not a lost one.
    psutil = pytest.importorskip("psutil")
    rg.write_mask(scene, tmp_path / "m.tif")
    victim = psutil.Process(next(iter(dask_client.run(os.getpid).values())))

    def kill_midway(stage, done, total):
        if stage == "Thinning" and done == 3:
            victim.kill()

    with rg.on_progress(kill_midway):
        graph = rg.from_mask(tmp_path / "m.tif", tiling=rg.Tiling(24, dask_client.get_executor(pure=False)))
    assert not victim.is_running() or victim.status() == psutil.STATUS_ZOMBIE
    command = ["extract", "--mask", tmp_path / "m.tif", "-o", tmp_path / "roads.gpkg", "--tile-size", 200]
    assert cli(*command, "--scheduler", dask_client.cluster.scheduler_address).code == 0
    assert_same(graph, rg.from_mask(scene))
    assert rg.read(tmp_path / "roads.gpkg").fingerprint == rg.extract(mask=scene).fingerprint


def test_an_executor_that_goes_silent_is_reported(scene, monkeypatch):
    class Lost(Executor):
        """Takes jobs, then closes without answering, as Dask does when its scheduler dies."""

        closed = False

        def submit(self, job):
            self.closed |= job is int
            if self.closed:
                raise RuntimeError("the client is closed")
            return Future()

    monkeypatch.setattr("roadgraph.raster.tiles._PATIENCE_S", 0.01)
    with pytest.raises(rg.TileError, match="the client is closed"):
        rg.from_mask(scene, tiling=rg.Tiling(executor=Lost()))


def test_a_worker_with_other_code_is_refused(scene, monkeypatch, tmp_path):
    monkeypatch.setattr("roadgraph.raster.tiles._code_digest", lambda: "another version")
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
        pytest.raises(rg.RoadGraphError, match="another version of roadgraph"),
    ):
        rg.from_mask(scene, tiling=rg.Tiling(executor=executor, resume=tmp_path))
    assert not list(tmp_path.rglob("*.npz"))
