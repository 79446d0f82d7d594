"""Trained models find what their photographs show, each with one command."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import convlite
from convlite import hub

ROOT = Path(__file__).resolve().parents[3]
FASTEST = "darknet/yolo-fastest-1.1.cfg --names darknet/coco.names"
BODY = "darknet/yolo-fastest-1.1_body.cfg --set names=person --threshold 0.3"
VOC = "darknet/MobileNetV2-YOLO-Fastest-voc-v2.cfg --names darknet/voc.names"
FACE = "darknet/yoloface-50k.cfg --set names=face"
YOLOX = "onnx/yolox_nano.onnx --preset yolox --names darknet/coco.names"
DOG = [("car", 0.90, 454, 76, 685, 180), ("dog", 0.65, 123, 221, 365, 515), ("bicycle", 0.53), ("cat", 0.57)]
# Measured with OpenCV's decoder and resize, which move them a little.
DETECTIONS = [
    (FASTEST, "dog.jpg", DOG),
    (FASTEST, "person.jpg", [("person", 0.99, 182, 88, 270, 380), ("dog", 0.85), ("sheep", 0.77)]),
    (BODY, "person.jpg", [("person", 1, 184, 98, 273, 375)]),
    *((BODY, name, []) for name in ("dog.jpg", "horses.jpg", "eagle.jpg")),
    (VOC, "eagle.jpg", [("bird", 0.99, 85, 91, 641, 454)]),
    (VOC, "person.jpg", [("person", 1, 182, 91, 256, 371)]),
    # This model shrinks the picture ninefold, so Darknet's resize and OpenCV's sample quite different pixels.
    (FACE, "astronaut.png", [("face", 0.81, 170, 42, 277, 175)]),
    (f"{FACE} --set sampling=linear", "astronaut.png", [("face", 0.9, 170, 42, 277, 175)]),
    (YOLOX, "dog.jpg", [("dog", 0.86, 133, 207, 326, 543), ("bicycle", 0.8), ("car", 0.8)]),
    (YOLOX, "person.jpg", [("person", 0.88), ("dog", 0.87), ("horse", 0.87)]),
    ("onnx/ultraface_rfb_320.onnx --preset ultraface", "astronaut.png", [("face", 1, 179, 63, 269, 173)]),
]


@pytest.fixture(params=[("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "fp16")], ids="-".join)
def run_in_data(request, command, data, monkeypatch):
    """Runs a command line in the data folder, and returns its one record."""
    device, precision = request.param
    if device == "cuda":
        request.getfixturevalue("cuda")
    monkeypatch.chdir(data)

    def run(line):
        outcome = command(*line.split(), "--device", device, "--precision", precision, "--json")
        assert (outcome.status, outcome.err) == (0, "")
        (record,) = outcome.records
        return record

    return run


def assert_found(detections, expected):
    assert bool(detections) == bool(expected)
    for name, score, *box in expected:
        best = next(each for each in detections if each["name"] == name)
        assert best["score"] == pytest.approx(score, abs=0.05)
        assert best["box"][: len(box)] == pytest.approx(box, abs=8)


@pytest.mark.parametrize(("model", "picture", "expected"), DETECTIONS)
def test_detect(run_in_data, model, picture, expected):
    assert_found(run_in_data(f"detect {model} images/{picture}")["detections"], expected)


@pytest.mark.parametrize(
    ("picture", "name", "share"), [("chelsea.png", "cat", 0.74), ("astronaut.png", "person", 0.45)]
)
def test_segment(run_in_data, tmp_path, picture, name, share):
    model = "onnx/deeplabv3_257_nhwc.onnx --preset deeplab --names darknet/voc.names"
    record = run_in_data(f"segment {model} images/{picture} --masks {tmp_path} --save {tmp_path}")
    (segment,) = (each for each in record["segments"] if each["name"] == name)
    assert segment["share"] == pytest.approx(share, abs=0.01)
    mask, drawn, original = (
        np.asarray(Image.open(path)) for path in (record["mask"], record["saved"], record["picture"])
    )
    assert (mask == segment["class"]).mean() == pytest.approx(segment["share"], abs=1e-6)
    np.testing.assert_array_equal((drawn != original).any(2), mask > 0)


def test_classify_and_eval(run_in_data):
    model = "onnx/squeezenet_fp16.onnx --preset caffe --names imagenet/classes.txt"
    assert run_in_data(f"classify {model} images/chelsea.png")["classes"][0]["class"] == 285
    accuracy = run_in_data(f"eval {model} imagenet/labels.tsv --batch 7")
    assert accuracy == pytest.approx({"pictures": 300, "top1": 185 / 300, "top5": 247 / 300}, abs=2 / 300)


def test_c_example(data, device, tmp_path):
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    library = Path(convlite.__file__).with_name("libconvlite.so.0")
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/c_api/include", f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["cc", *flags, ROOT / "examples" / "detect.c", library, "-o", tmp_path / "detect"], check=True)
    Image.open(data / "images" / "dog.jpg").save(tmp_path / "dog.ppm")
    files = data / "darknet" / "yolo-fastest-1.1.cfg", data / "darknet" / "coco.names", tmp_path / "dog.ppm"
    rows = [
        line.split(maxsplit=5)
        for line in subprocess.check_output([tmp_path / "detect", *files, device], text=True).splitlines()
    ]
    assert_found([{"score": float(score), "box": [*map(float, box)], "name": name} for score, *box, name in rows], DOG)


@pytest.fixture(scope="session")
def resnet():
    """The downloaded weights."""
    pytest.importorskip("huggingface_hub")
    try:
        return hub.fetch("hf:microsoft/resnet-50")
    except convlite.FileError as error:
        pytest.skip(f"needs Hugging Face: {error}")


def test_demo(resnet, command, device):
    pytest.importorskip("skimage")
    (record,) = command("demo", "--device", device, "--json").records
    assert [each["name"] for each in record["classes"][:3]] == ["Egyptian cat", "tabby, tabby cat", "tiger cat"]
    assert record["device"].startswith(device)


def test_inspect_takes_the_resnet_by_name(resnet, command):
    (record,) = command("inspect", "hf:microsoft/resnet-50", "--json").records
    assert (record["operators"]["Conv"], record["outputs"][0]["shape"]) == (53, [None, 1000])


def test_quantised_resnet_keeps_its_answer_and_names(resnet, data, device, tmp_path):
    report = convlite.quantize(resnet, data / "imagenet/images", tmp_path / "int8.onnx", limit=8, tolerance=np.inf)
    assert (len(report.quantised), report.agreement.total) == (54, 8)
    best = convlite.Classifier(tmp_path / "int8.onnx", device=device).run(data / "images/eagle.jpg")[0]
    assert best.name == convlite.Classifier(resnet).run(data / "images/eagle.jpg")[0].name


def test_resnet_gives_pytorchs_top_class(torch, data, resnet, device):
    transformers = pytest.importorskip("transformers")
    network = transformers.AutoModelForImageClassification.from_pretrained(resnet.parent)
    processor = transformers.AutoImageProcessor.from_pretrained(resnet.parent)
    classifier = convlite.Classifier(resnet, device=device)
    paths = sorted((data / "imagenet" / "images").iterdir())
    assert len(paths) == 300
    for path in paths:
        with torch.no_grad():
            expected = network(**processor(Image.open(path), return_tensors="pt")).logits[0].softmax(0)
        assert expected[classifier.run(path)[0].label] > expected.max() - 0.02, path
