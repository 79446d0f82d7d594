"""`convlite check`, and the list of operators in the manual."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_models import onnx, parse

from convlite.cli import main

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def check(tmp_path, capsys, device):
    """Checks a network whose first rounding is in its third layer, and whose fourth can overflow float16."""
    model = parse("""g (float[1,1,32,32] x) => (float[] exact, float[] y) <float[1,1,1,1] w = {200}> {
        negated = Neg(x) exact = Abs(negated) squashed = Mish(exact) grown = Conv(squashed, w) y = Sqrt(grown)
    }""")
    onnx.save(model, tmp_path / "net.onnx")

    def run(*arguments):
        status = main(["check", str(tmp_path / "net.onnx"), *map(str, arguments), "--device", device])
        return status, capsys.readouterr().out

    return run


def test_a_sound_model_passes(check):
    status, output = check("--json")
    record = json.loads(output)
    assert (status, record["passed"], record["departure"], record["tolerance"]) == (0, True, None, 2e-5)
    assert record["errors"]["exact"] == 0 < record["errors"]["y"] < 1e-6


def test_the_first_layer_past_the_tolerance_is_named(check):
    status, output = check("--tolerance", 0)
    assert status == 1
    assert 'the first layer past that is Mish "squashed"' in output


def test_an_overflow_is_found(check, device, tmp_path):
    np.save(tmp_path / "x.npy", np.full((1, 1, 32, 32), 1000, np.float32))
    status, output = check(tmp_path / "x.npy", "--precision", "fp16", "--json")
    overflow = {"operator": "Conv", "name": "grown", "error": None}
    assert (status, json.loads(output)["departure"]) == ((0, None) if device == "cpu" else (1, overflow))


def test_the_manual_lists_the_operator_table(tmp_path):
    page = tmp_path / "operators.md"
    page.write_text((ROOT / "docs" / "operators.md").read_text().replace("`Relu`, ", ""))
    subprocess.run([sys.executable, ROOT / "tools" / "list_operators.py", page], check=True)
    assert page.read_text() == (ROOT / "docs" / "operators.md").read_text(), "run tools/list_operators.py"
