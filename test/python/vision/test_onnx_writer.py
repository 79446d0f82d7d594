"""Networks that are written as ONNX give ONNX Runtime the same answers, at other sizes too."""

import numpy as np
import pytest
from darknet_files import make_cfg, pack, seeded_arrays
from onnx_models import onnx, open_peer, random, relative_error
from test_darknet_reader import NET, SECTIONS, SMALL

import convlite
from convlite import _native

CFGS = {name: make_cfg(NET, *sections) for name, (sections, _) in SECTIONS.items()} | {
    "detector": SMALL,
    **{name: make_cfg(NET, f"convolutional filters=3 activation={name}") for name in ("mish", "relu6", "tanh")},
}


def assert_written_alike(model, *inputs):
    contents = _native.to_onnx(model.handle).tobytes()
    onnx.checker.check_model(contents, full_check=True)
    again, peer = convlite.load(contents, "cpu"), open_peer(contents)
    assert (again.inputs, again.outputs, again.metadata) == (model.inputs, model.outputs, model.metadata)
    for x in inputs:
        for outputs in (peer.run(None, {model.inputs[0].name: x}), again.run(x)):
            for actual, expected in zip(outputs, model.run(x), strict=True):
                assert relative_error(actual, expected) < 1e-5


@pytest.mark.parametrize("name", CFGS)
def test_darknet_section(name):
    model = convlite.load(CFGS[name].encode(), "cpu", weights=pack(seeded_arrays(CFGS[name])))
    assert_written_alike(model, random(1, 4, 6, 8), random(5, 4, 6, 8))


def test_graph_keeps_its_open_sizes():
    graph = convlite.Graph()
    x = graph.add("Conv", graph.input("x", (None, 3, None, None)), random(8, 3, 3, 3), random(8), strides=(2, 2))
    x = graph.add("Flatten", graph.add("GlobalAveragePool", graph.add("MaxPool", x, kernel_shape=(2, 2))))
    graph.output("y", graph.add("Gemm", x, random(5, 8), random(5), transB=1))
    assert_written_alike(graph.build("cpu"), random(1, 3, 9, 20), random(4, 3, 31, 7))


@pytest.mark.parametrize(
    ("op", "constants", "attributes"),
    [
        ("Erf", [], {}),
        ("ReduceMax", [np.array([1])], {}),
        ("AveragePool", [], {"kernel_shape": (2, 2)}),
        ("Resize", [None, np.float32([1, 1, 2, 2])], {"mode": "linear"}),
        ("Slice", [np.array([1]), np.array([-1]), np.array([2])], {}),
        ("Pad", [np.array([0, 1, 0, 0] * 2)], {}),
    ],
)
def test_other_layers_are_refused_by_name(op, constants, attributes):
    graph = convlite.Graph()
    graph.output("y", graph.add(op, graph.input("x", (None, 3, None, 8)), *constants, name="odd", **attributes))
    with pytest.raises(convlite.UnsupportedError, match=r'layer "odd": .* cannot be written as ONNX'):
        _native.to_onnx(graph.build("cpu").handle)
