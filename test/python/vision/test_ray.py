"""A Ray cluster on loopback gives what one process gives."""

import contextlib
import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
from PIL import Image
from stand_ins import noise

import convlite
from convlite.cli.vision.cluster import local_environment
from convlite.distributed import Predictor

pytestmark = pytest.mark.skipif(importlib.util.find_spec("ray") is None, reason="needs Ray")

COUNT = 400


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("pictures")
    for number in range(COUNT):
        Image.fromarray(noise(200 + number, 300, 3, seed=number)).save(path / f"{number:03}.jpg")
    (path / "broken.jpg").write_text("no picture")
    return path


def start(*arguments, out=subprocess.PIPE):
    line = [sys.executable, "-m", "convlite", "detect", *map(str, arguments), "--device", "cpu", "--json"]
    return subprocess.Popen(line, stdout=out, stderr=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def expected(tiny_cfg, folder):
    lines = start(tiny_cfg, folder).communicate()[0].splitlines()
    assert len(lines) == COUNT
    return lines


def test_without_an_address_it_starts_a_cluster(tiny_cfg, folder, expected):
    process = start(tiny_cfg, folder, "--ray")
    out, err = process.communicate(timeout=300)
    assert (process.returncode, out.splitlines()) == (1, expected)
    assert "broken.jpg" in err


def small_node():
    """With its ports chosen, a node does not wait for its agents to report them, which a busy machine does too late."""
    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 200_000_000}
    with contextlib.ExitStack() as stack:
        for use in ("metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent"):
            node[f"{use}_port"] = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    return node


@pytest.fixture(scope="module")
def ray():
    """Connected to a new cluster of two nodes."""
    with local_environment() as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in (variables | {"RAY_raylet_start_wait_time_s": "90"}).items():
            patch.setenv(name, value)
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args=small_node() | {"include_dashboard": False})
        try:
            cluster.add_node(**small_node())
            ray.init(cluster.address, log_to_driver=False)
            yield ray
        finally:
            ray.shutdown()
            cluster.shutdown()


def busy_worker(command):
    """A process of this test's own cluster that is running pictures."""
    import psutil  # Ray brings it.

    deadline = time.monotonic() + 60
    while command.poll() is None and time.monotonic() < deadline:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if "".join(process.cmdline()[:1]).startswith("ray::_work"):
                    return process.pid
    pytest.fail("no worker was seen at work")


def test_worker_killed_midway_loses_and_repeats_nothing(ray, tiny_cfg, folder, expected, tmp_path):
    results = tmp_path / "results.jsonl"
    with results.open("w") as out:
        process = start(tiny_cfg, folder, "--ray", ray.get_runtime_context().gcs_address, out=out)
    while results.stat().st_size == 0 and process.poll() is None:
        time.sleep(0.01)
    os.kill(busy_worker(process), signal.SIGKILL)
    err = process.communicate(timeout=300)[1]
    assert (process.returncode, results.read_text().splitlines()) == (1, expected)
    assert "broken.jpg" in err


def test_map_batches(ray, tiny_cfg, folder, expected):
    predictions = (
        ray.data.read_binary_files(str(folder), include_paths=True)
        .materialize()
        .map_batches(
            Predictor,
            fn_constructor_kwargs={"task": convlite.Detector, "model": tiny_cfg, "device": "cpu"},
            compute=ray.data.ActorPoolStrategy(size=2),
            batch_size=16,
        )
    )
    *rows, broken = sorted(predictions.take_all(), key=lambda row: row["path"])
    assert [{"picture": row["path"], **json.loads(row["result"])} for row in rows] == [*map(json.loads, expected)]
    assert "not a picture" in broken["error"]
