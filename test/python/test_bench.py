"""The benchmark command: that it checks before it times, and what it reports. Never how fast anything is."""

import numpy as np
import pytest
from bench import cpu_engines, results
from bench.__main__ import main

ROW = results.Row("net", 1, "fp32")


def test_prints_a_row_and_the_mean(data, capsys):
    assert main(["mnist_8", "--peers", "onnxruntime", "--rounds", "1"]) == 0
    *_, row, _, summary = capsys.readouterr().out.splitlines()
    label, ours, peer, ratio, error = (cell.strip() for cell in row.strip("|").split("|"))
    assert label == "mnist_8:1:fp32"
    assert min(float(ours), float(peer)) > 0
    assert float(error) < 2e-5
    assert summary == f"Geometric mean of 1 ratios: {ratio}; least {ratio}"


def test_a_wrong_answer_is_not_timed(data, capsys, monkeypatch):
    monkeypatch.setattr(cpu_engines, "open_convlite", lambda *_: lambda x: [np.ones((1, 10), np.float32)])
    assert main(["mnist_8", "--peers", "onnxruntime"]) == 1
    output = capsys.readouterr().out
    assert "FAILED mnist_8:1:fp32: the error is" in output
    assert "| mnist_8" not in output


def test_an_int8_answer_is_held_to_the_cost_of_quantising(data, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CONVLITE_ZOO", str(tmp_path))
    arguments = ["fastestdet:1:int8", "--peers", "none", "--rounds", "1"]
    assert main(arguments) == 0
    right = cpu_engines.open_convlite
    monkeypatch.setattr(cpu_engines, "open_convlite", lambda *given: lambda x: right(*given)(x[..., ::-1]))
    assert main(arguments) == 1
    assert "and that of the quantised file only" in capsys.readouterr().out


@pytest.mark.parametrize("second", [[1.0001, 1.0], [np.nan, 1.0], [[1.0, 1.0]]])
def test_every_output_is_checked(second):
    with pytest.raises(results.WrongOutputError):
        results.checked_error(ROW, [np.ones(2), np.array(second)], [np.ones(2), np.ones(2)])


def test_ratios_are_against_the_faster_peer():
    measured = [results.Result("a", 1, {"x": 9, "y": 8}), results.Result("b", 2, {"x": 4}), results.Result("c", 1)]
    assert results.summary(measured) == "Geometric mean of 2 ratios: 4.00; least 2.00"
