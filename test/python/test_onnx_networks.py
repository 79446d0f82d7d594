"""Whole networks: trained ones against ONNX Runtime, and the benchmark's against PyTorch in float64."""

import pytest
from bench.trained import TRAINED, by_head, normalised, pictures, trained_feeds
from onnx_models import TOLERANCES, onnx, open_peer, ort, random, relative_error, targets

import convlite

target = targets("cpu-fp32", "cuda-fp32", "cuda-fp16")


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
    scope="module",
    params=[
        *("resnet50", "resnet18", "mobilenet_v2", "efficientnet_b0", "convnext_tiny", "vit_b_16"),
        *("yolov4", "yolov4-tiny", "centernet_dcn"),
    ],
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
