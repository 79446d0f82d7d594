"""`convlite quantize`: its files, and trained models after it."""

import shutil

import numpy as np
import pytest
from onnx_models import onnx, open_peer, relative_error
from PIL import Image
from stand_ins import noise
from test_trained import FASTEST, YOLOX

import convlite


@pytest.fixture
def folder(tmp_path, tiny_cfg, monkeypatch):
    shutil.copytree(tiny_cfg.parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / "pictures").mkdir()
    for seed in range(5):
        Image.fromarray(noise(40, 50, 3, seed=seed)).save(tmp_path / "pictures" / f"é {seed}.PNG")
    (tmp_path / "tiny.names").write_text("crème\nbrûlée\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_detector_keeps_its_head_preprocessing_and_names(folder, command):
    settings = ["--names", "tiny.names", "--set", "order=bgr"]
    (record,) = command("quantize", "tiny.cfg", "pictures", "-o", "int8.onnx", *settings, "--json").records
    assert (record["pictures"], record["quantised"], record["floating"]) == (5, 1, {})
    assert record["agreement"]["of"] == "detections"
    assert record["agreement"]["same"] > 0.9 * record["agreement"]["total"] > 0
    (expected,) = command("detect", "tiny.cfg", "pictures/é 0.PNG", *settings, "--json").records
    (actual,) = command("detect", "int8.onnx", "pictures/é 0.PNG", "--json").records
    assert actual["detections"][0]["name"] == expected["detections"][0]["name"] in ("crème", "brûlée")
    assert actual["detections"][0]["box"] == pytest.approx(expected["detections"][0]["box"], abs=0.3)


def test_the_same_pictures_give_the_same_file(folder, command):
    assert "1 of 1 layers are in 8 bits" in command("quantize", "tiny.cfg", "pictures", "-o", "a.onnx").out
    arrays = [noise(40, 50, 3, seed=seed)[..., ::-1] for seed in range(5)]
    convlite.quantize("tiny.cfg", arrays, "b.onnx", pictures="bgr")
    assert (folder / "a.onnx").read_bytes() == (folder / "b.onnx").read_bytes()
    assert convlite.quantize("tiny.cfg", "pictures/*.PNG", "b.onnx", limit=2).samples == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("empty -o old.onnx", 'found no pictures in "empty"'),
        ("pictures absent.jpg -o old.onnx", 'cannot read "absent.jpg": No such file'),
        ("pictures broken.jpg -o old.onnx", 'cannot read "broken.jpg"'),
        ("pictures -o old.onnx --set names=one", "1 class names, but the model has 2"),
        ("pictures -o absent/new.onnx", 'cannot write "absent/new.onnx": No such file'),
        ("pictures -o empty", "not a regular file"),
        ("pictures -o tiny.cfg", "is one of the inputs"),
        ("pictures -o link", "is one of the inputs"),
        ("pictures -o tiny.names --names tiny.names", "is one of the inputs"),
        ("pictures broken.jpg -o broken.jpg --limit 1", "is one of the inputs"),
    ],
)
def test_a_failed_run_changes_no_file(folder, command, arguments, message):
    (folder / "empty").mkdir()
    (folder / "link").symlink_to("tiny.weights")
    for name in ("old.onnx", "broken.jpg"):
        (folder / name).write_text("before")
    before = contents(folder)
    outcome = command("quantize", "tiny.cfg", *arguments.split())
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err
    assert contents(folder) == before


def test_an_interrupted_run_changes_no_file(folder):
    def interrupt(items, total, title):
        if title == "agreement":
            raise KeyboardInterrupt
        return items

    before = contents(folder)
    with pytest.raises(KeyboardInterrupt):
        convlite.quantize("tiny.cfg", "pictures", "new.onnx", progress=interrupt)
    assert contents(folder) == before


def test_external_data_is_read_and_never_overwritten(folder):
    model = onnx.load_from_string(convlite._native.to_onnx(convlite.load("tiny.cfg").handle).tobytes())
    onnx.save(model, "split.onnx", save_as_external_data=True, location="split.data", size_threshold=0)
    with pytest.raises(convlite.InvalidArgumentError, match="is one of the inputs"):
        convlite.quantize("split.onnx", "pictures", "split.data")
    assert convlite.quantize("split.onnx", "pictures", "a.onnx") == convlite.quantize("tiny.cfg", "pictures", "b.onnx")


def overlap(a, b):
    shared = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
    return shared / (np.prod(np.subtract(a[2:], a[:2])) + np.prod(np.subtract(b[2:], b[:2])) - shared)


@pytest.mark.parametrize(
    ("model", "dog", "in_the_field"),
    [
        (FASTEST, (123, 221, 365, 515), {"person", "dog", "sheep"}),
        (YOLOX, (133, 207, 326, 543), {"person", "dog", "horse"}),
    ],
    ids=["yolo-fastest-1.1", "yolox_nano"],
)
def test_trained_detector_finds_the_main_objects(
    command, data, device, tmp_path, monkeypatch, model, dog, in_the_field
):
    monkeypatch.chdir(data)
    source, *settings = model.split()
    file = tmp_path / "int8.onnx"
    assert command("quantize", source, "imagenet/images", "-o", file, "--limit", 32, *settings).status == 0
    detector = convlite.Detector(file, device=device, threshold=0.4)
    street, field = detector.run(["images/dog.jpg", "images/person.jpg"])
    assert {each.name for each in street} >= {"dog", "bicycle", "car"}
    assert overlap(next(each.box for each in street if each.name == "dog"), dog) > 0.8
    assert {each.name for each in field} >= in_the_field

    x = convlite.Preprocessor(detector.model).run("images/dog.jpg")
    peers = open_peer(file).run(None, {detector.model.inputs[0].name: x})
    for actual, expected in zip(detector.model.run(x), peers, strict=True):
        assert (
            relative_error(actual, expected) < 0.1
        )  # A rounding that differs spreads as quantisation's own noise does.


@pytest.mark.parametrize(
    ("model", "preset", "kind"),
    [
        ("squeezenet_fp16", "caffe", "classes"),
        ("deeplabv3_257_nhwc", "deeplab", "pixels"),
        ("ultraface_rfb_320", "ultraface", "detections"),
    ],
)
def test_old_exports_keep_their_ports_and_answers(data, tmp_path, model, preset, kind):
    source, file = data / "onnx" / f"{model}.onnx", tmp_path / "int8.onnx"
    pictures = [data / "images" / name for name in ("astronaut.png", "chelsea.png", "eagle.jpg")]
    report = convlite.quantize(source, pictures, file, preset=preset)
    assert report.agreement.of == kind
    assert report.agreement.same > 0.95 * report.agreement.total
    before, after = convlite.describe(source), convlite.describe(file)
    assert (before.inputs, before.outputs) == (after.inputs, after.outputs)
    open_peer(file)
