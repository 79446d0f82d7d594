"""Whole networks: trained ones against ONNX Runtime, and the benchmark's against PyTorch in float64."""

import numpy as np
import pytest
from onnx_models import TOLERANCES, onnx, open_peer, ort, random, relative_error, targets
from PIL import Image

import convlite

target = targets("cpu-fp32", "cuda-fp32", "cuda-fp16")

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


def normalised(x):
    return (x / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION


# For each model: a picture, what makes its input of RGB planes from 0 to 255, and some batch sizes, heights and widths.
TRAINED = {
    "fastestdet": ("dog.jpg", lambda x: x[:, ::-1] / 255, [(1, 352, 352)]),
    "yolox_nano": ("dog.jpg", lambda x: x[:, ::-1], [(1, 416, 416)]),
    "ultraface_rfb_320": ("astronaut.png", lambda x: (x - 127) / 128, [(1, 240, 320)]),
    "yunet_n_dynamic": ("astronaut.png", lambda x: x[:, ::-1], [(1, 512, 512), (3, 96, 160), (2, 256, 192)]),
    "deeplabv3_257_nhwc": ("chelsea.png", lambda x: x.transpose(0, 2, 3, 1) / 127.5 - 1, [(1, 257, 257)]),
    "squeezenet_fp16": ("chelsea.png", lambda x: (x[:, ::-1] - 115).astype(np.float16), [(1, 224, 224)]),
    "ppocrv3_text_det": ("text_en.jpg", lambda x: normalised(x[:, ::-1]), [(1, 128, 704), (1, 96, 512)]),
    "super_resolution_10": ("astronaut.png", lambda x: x[:, 1:2] / 255, [(1, 224, 224), (2, 224, 224)]),
    "mnist_8": ("text_en.jpg", lambda x: 255 - x[:, :1], [(1, 28, 28)]),
}


def pictures(path, batch, height, width):
    """Each is a little darker than the one before."""
    planes = np.asarray(Image.open(path).convert("RGB").resize((width, height)), np.float32).transpose(2, 0, 1)
    return np.stack([planes * (1 - i / 8) for i in range(batch)])


def trained_feeds(data, name):
    picture, prepare, sizes = TRAINED[name]
    input_name = convlite.describe(data / "onnx" / f"{name}.onnx").inputs[0].name
    return [{input_name: np.ascontiguousarray(prepare(pictures(data / "images" / picture, *size)))} for size in sizes]


def by_head(name, outputs):
    """Joins each of YuNet's heads over its three strides.

    A stride that sees no face has only tiny scores, of which ONNX Runtime's sigmoid gets few digits right.
    """
    return [np.concatenate(outputs[i : i + 3], 1) for i in range(0, 12, 3)] if name.startswith("yunet") else outputs


@pytest.mark.parametrize("name", TRAINED)
def test_trained_model(name, target, data):
    path = data / "onnx" / f"{name}.onnx"
    model, peer = target.load(path), open_peer(path)
    for inputs in trained_feeds(data, name):
        target.assert_close(by_head(name, model.run(inputs)), by_head(name, peer.run(None, inputs)))


@pytest.mark.parametrize("name", ["yolox_nano", "deeplabv3_257_nhwc", "ppocrv3_text_det"])
def test_model_saved_by_onnx_runtimes_optimiser(name, target, data, tmp_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    options.log_severity_level = 3
    ort.InferenceSession(data / "onnx" / f"{name}.onnx", options, providers=["CPUExecutionProvider"])
    assert any(op.startswith("com.microsoft.") for op in convlite.describe(tmp_path / "fused.onnx").operators)
    target.assert_agrees(tmp_path / "fused.onnx", trained_feeds(data, name)[0])


def test_mnist_gives_its_stored_outputs(target, data):
    model = target.load(data / "onnx" / "mnist_8.onnx")
    for i in range(3):
        x, y = (onnx.load_tensor(data / "onnx" / "mnist_8_data" / f"{role}_{i}.pb") for role in ("input", "output"))
        target.assert_close(model.run(onnx.numpy_helper.to_array(x)), [onnx.numpy_helper.to_array(y)])


def test_quantised_model_is_as_accurate_as_on_onnx_runtime(device, data):
    """Their logits differ as much as ONNX Runtime's do with and without its optimiser: roundings spread."""
    path = data / "onnx" / "mobilenetv2_qdq_int8.onnx"
    model, peer = convlite.load(path, device), ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    ours = theirs = 0
    for line in (data / "imagenet" / "labels.tsv").read_text().splitlines():
        name, label = line.split()
        inputs = {model.inputs[0].name: normalised(pictures(data / "imagenet" / name, 1, 224, 224))}
        ours += model.run(inputs)[0].argmax() == int(label)
        theirs += peer.run(None, inputs)[0].argmax() == int(label)
    assert theirs > 150
    assert abs(ours - theirs) <= 6


@pytest.fixture(
    scope="module", params=["resnet50", "resnet18", "mobilenet_v2", "yolov4", "yolov4-tiny", "centernet_dcn"]
)
def seeded(request, torch):
    """A network's file, three pictures, and PyTorch's outputs for them in float64."""
    pytest.importorskip("torchvision", reason="needs torchvision")
    if request.param.startswith("yolo"):
        request.getfixturevalue("data")
    from bench import networks, zoo

    network, side = networks.build(request.param)
    x = random(3, 3, side, side, low=0)
    outputs = network.double()(torch.from_numpy(x).double())
    return zoo.onnx_file(request.param), x, [y.numpy() for y in ([outputs] if torch.is_tensor(outputs) else outputs)]


def test_seeded_network(seeded, device):
    path, x, expected = seeded
    for precision in ["fp32"] if device == "cpu" else ["fp32", "fp16"]:
        model = convlite.load(path, device, precision)
        for batch in (1, 3):
            error = max(relative_error(y, ref[:batch]) for y, ref in zip(model.run(x[:batch]), expected, strict=True))
            print(f"{path.stem} on {device} in {precision}, batch {batch}: {error:.1e}")
            assert error <= TOLERANCES[precision]
