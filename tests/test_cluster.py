"""A real Dask scheduler and two worker processes, all on loopback."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client
from geopandas.testing import assert_geodataframe_equal

import pv_gis
from pv_gis.modelfile import SHIPPED

SAMPLE = Path(__file__).parent.parent / "sample_data"


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address and the workers' processes, which run in another folder than the client."""
    folder = tmp_path / "cluster"
    folder.mkdir()
    common = ["--scheduler-file", "scheduler.json", "--host", "127.0.0.1", "--no-dashboard"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--nthreads", "1", "--no-nanny"]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *common], cwd=folder, stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with Client(scheduler_file=str(folder / "scheduler.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads((folder / "scheduler.json").read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_result_also_when_a_worker_dies(cluster, tmp_path, monkeypatch):
    address, workers = cluster
    for path in (SAMPLE / "thermal.tif", SAMPLE / "rgb.tif", SHIPPED / "net.onnx", SHIPPED / "faults.onnx"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    options = {"thermal": "thermal.tif", "rgb": "rgb.tif", "model": "net.onnx", "fault_model": "faults.onnx"}
    local = pv_gis.inspect_plant(**options, tile_size=256)
    assert len(local) == 360
    assert_geodataframe_equal(pv_gis.inspect_plant(**options, tile_size=256, scheduler=address), local)

    def kill_half_way(stage, done):
        if done >= 0.4:
            workers[0].kill()

    survived = pv_gis.inspect_plant(**options, tile_size=256, scheduler=address, progress=kill_half_way)
    assert workers[0].wait(5) != 0
    assert_geodataframe_equal(survived, local)


def test_an_address_that_is_no_scheduler_is_named():
    with pytest.raises(pv_gis.PvGisError, match="No Dask scheduler answers at nonsense://"):
        pv_gis.detect_panels(SAMPLE / "thermal.tif", scheduler="nonsense://127.0.0.1:1")
