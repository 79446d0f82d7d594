"""Reads cfgs and writes weights files, without convlite."""

import struct

import numpy as np

HEADER = struct.pack("<iiiq", 0, 2, 5, 0)
OLD_HEADER = struct.pack("<iiii", 0, 1, 0, 0)


def make_cfg(*sections):
    """Each section is written on one line: its name, then its keys."""
    return "".join("[{}]\n{}\n\n".format(name, "\n".join(keys)) for name, *keys in map(str.split, sections))


def parse(cfg):
    sections = []
    for raw in cfg.splitlines():
        line = "".join(raw.split("#")[0].split())
        if line.startswith("["):
            sections.append({"kind": line.strip("[]")})
        elif line:
            sections[-1].setdefault(*line.split("="))
    return sections


def _layer(section, shape, earlier):
    """The output shape, and the (role, shape) of each array in the weights file."""
    kind, (channels, height, width) = section["kind"], shape
    filters, size, stride, groups = (int(section.get(key, 1)) for key in ("filters", "size", "stride", "groups"))
    filters = int(section.get("output", filters))
    norm = [(role, (filters,)) for role in ("scale", "mean", "variance") if section.get("batch_normalize") == "1"]
    if kind in ("convolutional", "local"):
        padding = size // 2 if section.get("pad") == "1" else int(section.get("padding", 0))
        strides = int(section.get("stride_y", stride)), int(section.get("stride_x", stride))
        sides = [(side + 2 * padding - size) // step + 1 for side, step in zip(shape[1:], strides, strict=True)]
        kernel = (filters, channels // groups, size, size)
        if kind == "local":
            return (filters, *sides), [("bias", (filters, *sides)), ("weights", (*sides, *kernel))]
        return (filters, *sides), [("bias", (filters,)), *norm, ("weights", kernel)]
    if kind == "connected":
        return (filters, 1, 1), [("bias", (filters,)), ("weights", (filters, channels, height, width)), *norm]
    if kind == "route":
        parts = [earlier[int(index)] for index in section["layers"].split(",")]
        return (sum(part[0] for part in parts) // groups, *parts[0][1:]), []
    reshaped = {
        "maxpool": lambda: (channels, (height - 1) // stride + 1, (width - 1) // stride + 1),
        "upsample": lambda: (channels, height * stride, width * stride),
        "reorg": lambda: (channels * stride**2, height // stride, width // stride),
        "avgpool": lambda: (channels, 1, 1),
        "crop": lambda: (channels, int(section["crop_height"]), int(section["crop_width"])),
        "scale_channels": lambda: earlier[int(section["from"])],
    }
    return reshaped.get(kind, lambda: shape)(), []


def layout(cfg):
    """The role and the shape of each array in the cfg's weights file."""
    net, *sections = parse(cfg)
    shape = tuple(int(net[key]) for key in ("channels", "height", "width"))
    shapes, arrays = [], []
    for section in sections:
        shape, own = _layer(section, shape, shapes)
        shapes.append(shape)
        arrays += own
    return arrays


def seeded_arrays(cfg):
    """Weights at a scale that carries the input through a deep network without making it chaotic."""
    generator = np.random.default_rng(0)
    arrays = []
    for role, shape in layout(cfg):
        values = generator.random(shape, np.float32)
        values -= 0.5
        values *= (20 / np.prod(shape[-3:])) ** 0.5 if role == "weights" else 0.4
        values += {"scale": 0.9, "variance": 1}.get(role, 0)
        arrays.append(values)
    return arrays


def read_arrays(cfg, weights):
    values = np.frombuffer(weights, "<f4", offset=len(HEADER))
    ends = np.cumsum([np.prod(shape) for _, shape in layout(cfg)])
    assert ends[-1] == values.size
    return np.split(values, ends[:-1])


def pack(arrays, header=HEADER):
    return b"".join([header, *(np.ascontiguousarray(array, "<f4").data for array in arrays)])


def pack_for_epsilon(cfg, arrays, epsilon):
    """The same network for a program whose batch norm adds `epsilon` to the variance, where Darknet's adds 1e-5."""
    roles = [role for role, _ in layout(cfg)]
    return pack(a + (1e-5 - epsilon) if role == "variance" else a for role, a in zip(roles, arrays, strict=True))
