"""Networks built layer by layer."""

import pickle

import numpy as np
import pytest

import convlite

PICTURE = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)


def test_builds_a_network_that_pickles(device):
    weight = np.ones((2, 1, 2, 2), np.float32)
    graph = convlite.Graph()
    x = graph.input("x", (None, 1, 4, 4))
    y = graph.add("Conv", x, weight, np.array([0, -20], np.float32), strides=(2, 2), auto_pad="VALID")
    graph.output("y", graph.add("LeakyRelu", y, alpha=0.5))
    weight[:] = 0
    model = graph.build(device=device)
    assert model.outputs == [("y", np.float32, (None, 2, 2, 2))]
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each.run(PICTURE)[0].tolist() == [[[[10, 18], [42, 50]], [[-5, -1], [22, 30]]]]


def test_takes_absent_inputs_several_outputs_and_tensor_attributes(device):
    graph = convlite.Graph()
    clipped = graph.add("Clip", graph.input("x", (4,)), None, np.float32(2))
    low, high = graph.add_many("Split", 2, clipped, num_outputs=np.int64(2))
    graph.output("low", low)
    graph.output("high", graph.add("Mul", high, graph.add("Constant", value=np.array([1, 10], np.float32))))
    outputs = graph.build(device=device).run(PICTURE[0, 0, 0])
    assert [output.tolist() for output in outputs] == [[0, 1], [2, 20]]


def test_a_bad_layer_is_named_and_spoils_nothing():
    graph = convlite.Graph()
    x = graph.input("x", PICTURE.shape)
    with pytest.raises(convlite.UnsupportedError, match="Frobnicate"):
        graph.add("Frobnicate", x)
    with pytest.raises(convlite.Error, match=r'Relu "first".*slope'):
        graph.add("Relu", x, name="first", slope=1.0)
    with pytest.raises(convlite.InvalidArgumentError, match="another graph"):
        convlite.Graph().add("Relu", x)
    with pytest.raises(convlite.InvalidArgumentError, match='already has an input "x"'):
        graph.input("x", (1,))
    with pytest.raises(convlite.InvalidArgumentError, match="no outputs"):
        graph.build()
    graph.output("y", graph.add("Neg", x))
    np.testing.assert_array_equal(graph.build().run(PICTURE)[0], -PICTURE)


def test_shapes_are_checked_as_it_is_built():
    graph = convlite.Graph()
    graph.output(
        "y", graph.add("Conv", graph.input("x", PICTURE.shape), np.ones((2, 3, 1, 1), np.float32), name="stem")
    )
    with pytest.raises(convlite.Error, match=r'Conv "stem".*channels'):
        graph.build()
