"""Whole Darknet networks against OpenCV 4 and Debian's darknet."""

import ctypes
import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from darknet_files import pack, pack_for_epsilon, parse, read_arrays, seeded_arrays

import convlite

TRAINED = ["yolo-fastest-1.1", "yolo-fastest-1.1_body", "MobileNetV2-YOLO-Fastest-voc-v2", "yoloface-50k"]
SEEDED = [
    *("yolov2", "yolov2-tiny", "yolov3", "yolov3-tiny", "yolov3-spp", "yolov4", "yolov4-tiny", "yolov4-csp"),
    *("yolov4x-mish", "yolov7-tiny", "csresnext50-panet-spp"),
]
OPENCV_EPSILON = 1e-6


def relative_error(actual, expected):
    return np.linalg.norm(actual.ravel() - expected.ravel()) / np.linalg.norm(expected)


def photographs(data, model, names=("dog.jpg", "person.jpg")):
    _, _, height, width = model.inputs[0].shape
    pictures = [cv2.imread(str(data / "images" / name)) for name in names]
    return cv2.dnn.blobFromImages(pictures, 1 / 255, (width, height), swapRB=True)


def opencv_heads(cfg, arrays, x):
    """OpenCV permutes each head's input, so the layer before each permutation is what convlite gives."""
    files = cfg.encode(), pack_for_epsilon(cfg, arrays, OPENCV_EPSILON)
    net = cv2.dnn.readNetFromDarknet(*(np.frombuffer(file, np.uint8) for file in files))
    net.enableWinograd(False)
    names = net.getLayerNames()
    net.setInput(x)
    return net.forward([names[i - 1] for i, name in enumerate(names) if name.startswith("permute")])


def assert_heads_agree(outputs, expected):
    for actual, wanted in zip(outputs, expected, strict=True):
        assert actual.shape == wanted.shape
        assert relative_error(actual, wanted) < 2e-5
        assert relative_error(wanted[0], wanted[1]) > 2e-3, "the outputs must depend on the picture"


def read_network(data, name):
    """Its cfg, and the arrays of its weights file."""
    if name not in TRAINED:
        cfg = (data / "darknet" / "cfg" / f"{name}.cfg").read_text()
        return cfg, seeded_arrays(cfg)
    cfg = (data / "darknet" / f"{name}.cfg").read_text()
    return cfg, read_arrays(cfg, (data / "darknet" / f"{name}.weights").read_bytes())


@pytest.mark.skipif(not hasattr(cv2.dnn, "readNetFromDarknet"), reason="needs OpenCV 4, which reads Darknet's files")
@pytest.mark.parametrize("name", [*TRAINED, *SEEDED])
def test_model_agrees_with_opencv(data, device, name):
    cfg, arrays = read_network(data, name)
    model = convlite.load(cfg.encode(), weights=pack(arrays), device=device)
    x = photographs(data, model)
    # OpenCV's reorg layer mixes the pictures of a batch.
    heads = zip(*(opencv_heads(cfg, arrays, each[None]) for each in x), strict=True)
    assert len(model.outputs) == sum(section["kind"] in ("yolo", "region") for section in parse(cfg))
    assert_heads_agree(model.run(x), [np.concatenate(parts) for parts in heads])


@pytest.mark.parametrize("name", [*TRAINED, *SEEDED, "yolov1"])
def test_gpu_agrees_with_cpu(data, cuda, name):
    """This needs neither of the peers that the CPU is held to."""
    cfg, arrays = read_network(data, name)
    on_gpu, on_cpu = (convlite.load(cfg.encode(), weights=pack(arrays), device=device) for device in (cuda, "cpu"))
    x = photographs(data, on_cpu)
    assert_heads_agree(on_gpu.run(x), on_cpu.run(x))


def test_yolov1_agrees_with_darknet(data, device, tmp_path):
    """OpenCV has no locally connected layer."""
    library = Path(os.environ.get("CONVLITE_DARKNET", "/usr/lib/darknet/libdarknet.so"))
    if not library.exists():
        pytest.skip(f"needs Debian's darknet at {library}, or at $CONVLITE_DARKNET")
    cfg, arrays = read_network(data, "yolov1")
    model = convlite.load(cfg.encode(), weights=pack(arrays), device=device)
    x = photographs(data, model, ["dog.jpg"])
    (actual,) = model.run(x)

    files = tmp_path / "net.cfg", tmp_path / "net.weights"
    files[0].write_text(cfg.replace("[net]", "[net]\nbatch=1\nsubdivisions=1", 1))
    files[1].write_bytes(pack_for_epsilon(cfg, arrays, 0))
    darknet = ctypes.CDLL(str(library))
    darknet.load_network.restype = ctypes.c_void_p
    darknet.network_predict.restype = ctypes.POINTER(ctypes.c_float)
    net = ctypes.c_void_p(darknet.load_network(*map(os.fsencode, files), 0))
    files[1].unlink()
    expected = np.ctypeslib.as_array(darknet.network_predict(net, ctypes.c_void_p(x.ctypes.data)), (1, 1715)).copy()
    darknet.free_network(net)
    # That version adds 1e-6 to each deviation, in each of 24 layers.
    assert relative_error(actual, expected) < 5e-5
