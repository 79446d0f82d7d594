"""run, bench and inspect, and the command's own conduct."""

import json
import subprocess
import sys

import numpy as np
import pytest

import convlite

onnx = pytest.importorskip("onnx")


def write_model(path, body):
    header = '<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g (float[N,2] a, float[N,W] b) => (float[N,2] file)'
    onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), path)
    return path


@pytest.fixture
def difference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.float32([[5, 7]]))
    np.save("b.npy", np.float32([[1, 2]]))
    np.savez("both.npz", a=np.load("a.npy"), b=np.load("b.npy"))
    return write_model("net.onnx", "file = Sub(a, b)")


@pytest.mark.parametrize("files", [["a.npy", "b.npy"], ["b=b.npy", "a=a.npy"], ["both.npz"]])
def test_run(command, difference, device, files):
    outcome = command("run", difference, *files, "--device", device, "--save", "out.npz", "--json")
    assert outcome.records == [{"output": "file", "dtype": "float32", "shape": [1, 2], "min": 4, "mean": 4.5, "max": 5}]
    np.testing.assert_array_equal(np.load("out.npz")["file"], [[4, 5]])


def test_run_says_when_inputs_are_random(command, difference):
    outcome = command("run", difference, "--batch", 3, "--shape", "b=3,1")
    assert outcome.out.startswith("file  float32[3,2]  min ")
    assert "at random" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], 'input "b" is [?,?]: give a file or --shape'),
        (["a.npy", "gone.npy"], "gone.npy"),
        (["a.npy", "net.onnx"], 'cannot read "net.onnx"'),
        (["a.npy", "b.npy", "b.npy"], "one too many"),
        (["--shape", "b=1,two"], "is not a shape"),
        (["--shape", "1,3", "--shape", "1,1"], 'input "a" has shape [1,3]'),
        (["both.npz", "--save", "./both.npz"], "will not be overwritten"),
        (["both.npz", "--device", "tpu"], 'unknown device "tpu"'),
    ],
)
def test_run_names_the_fault(command, difference, arguments, message):
    outcome = command("run", difference, *arguments)
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err


def test_bench_profile_and_trace(command, tiny_cfg, device, tmp_path):
    options = "--device", device, "--batch", 2, "--seconds", 0.01, "--profile", "--trace", tmp_path / "trace.json"
    (record,) = command("bench", tiny_cfg, *options, "--json").records
    assert record["inputs"] == {"input": [2, 3, 32, 32]}
    assert 0 < record["best_us"] <= record["median_us"] <= record["p90_us"]
    assert ("device_us" in record) == (device == "cuda")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["dur"] for event in events] == [step["microseconds"] for step in record["steps"]]
    assert "convolutional_0" in [event["name"] for event in events]
    assert "convolutional_0" in command("bench", tiny_cfg, *options).out


def test_inspect(command, tiny_cfg):
    (record,) = command("inspect", tiny_cfg, "--json").records
    assert record["inputs"] == [{"name": "input", "dtype": "float32", "shape": [None, 3, 32, 32]}]
    assert (record["operators"], record["parameters"]) == ({"convolutional": 1}, 7 + 7 * 3 * 8 * 8)
    assert "yolo_1  float32[?,7,4,4]" in command("inspect", tiny_cfg).out


def test_inspect_lists_all_that_is_unsupported(command, tmp_path):
    outcome = command("inspect", write_model(tmp_path / "net.onnx", "c = acme.Twist(a) file = acme.Shout(c, b)"))
    unsupported = outcome.out.split("Unsupported")[1]
    assert outcome.status == 1
    assert "Twist" in unsupported
    assert "Shout" in unsupported


def test_runs_as_a_module():
    def run(*arguments):
        return subprocess.run([sys.executable, "-m", "convlite", *arguments], capture_output=True, text=True)

    assert run("--version").stdout == f"convlite {convlite.__version__}\n"
    failed = run("inspect", "gone.onnx")
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "gone.onnx" in failed.stderr
