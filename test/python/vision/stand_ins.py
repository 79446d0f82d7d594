"""Models that stand in for networks, so that the steps around one can be tested alone."""

import numpy as np

import convlite

PLAIN = {"fit": "stretch", "order": "rgb", "mean": 0, "std": 1}


def constant_model(device, input_shape, *outputs, precision=None):
    """Gives `outputs` for each picture, whatever it shows."""
    graph = convlite.Graph()
    x = graph.input("x", input_shape)
    zero = graph.add("Mul", graph.add("ReduceMean", x, np.array([1, 2, 3])), np.float32(0))
    for number, output in enumerate(outputs):
        column = graph.add("Reshape", zero, np.array([-1] + [1] * output.ndim))
        dtype = {"float32": 1, "int64": 7}[output.dtype.name]
        graph.output(f"y{number}", graph.add("Add", graph.add("Cast", column, to=dtype), output))
    return graph.build(device, precision)


def input_seen(device, shape, pictures, dtype="float32", /, **settings):
    """What a network of this input shape is given for each picture."""
    graph = convlite.Graph()
    graph.output("y", graph.add("Identity", graph.input("x", shape, dtype)))
    inputs = convlite.Preprocessor(graph.build(device), **PLAIN | settings).run(pictures)
    assert all(each.dtype == dtype for each in inputs)
    return np.array(inputs, np.float64).reshape(-1, *shape[1:])


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def darknet_resize(picture, height, width):
    """Bilinear with aligned corners."""
    for axis, size in enumerate((height, width)):
        old = np.arange(picture.shape[axis])
        new = np.linspace(0, old[-1], size)
        picture = np.apply_along_axis(lambda line, new=new, old=old: np.interp(new, old, line), axis, picture)
    return picture
