"""The classifier and the segmenter, where settings come from, and what a task promises as an object."""

import ctypes
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnx
import pytest
from darknet_files import make_cfg, pack
from stand_ins import PLAIN, constant_model, input_seen, noise

import convlite
from convlite.hub.configs import stated_settings

INPUT = (None, 3, 16, 24)
LOGITS = np.float32([1, 4, 2, 4, -3, 0])


def test_classifier_gives_probabilities_and_breaks_ties_by_class(device):
    predictions = convlite.Classifier(constant_model(device, INPUT, LOGITS), names=list("abcdef"), top=3, **PLAIN)(
        noise(5, 5)
    )
    assert [(each.label, each.name) for each in predictions] == [(1, "b"), (3, "d"), (2, "c")]
    np.testing.assert_allclose(
        [each.score for each in predictions], (np.exp(LOGITS) / np.exp(LOGITS).sum())[[1, 3, 2]], rtol=1e-5
    )


def test_classifier_does_not_repeat_the_models_softmax(device):
    graph = convlite.Graph()
    pooled = graph.add("GlobalAveragePool", graph.input("x", INPUT))
    graph.output("y", graph.add("Flatten", graph.add("Softmax", pooled, axis=1)))
    best = convlite.Classifier(graph.build(device), **PLAIN).run(np.uint8([[[0, 2, 0]]]))[0]
    assert best == (pytest.approx(np.e**2 / (np.e**2 + 2)), 1, None)


def test_darknet_classifier(device):
    cfg = make_cfg("net channels=3 height=8 width=8", "avgpool", "softmax", "cost")
    best = convlite.Classifier(cfg.encode(), weights=pack([]), device=device).run(np.uint8([[[0, 0, 255]]]))[0]
    assert best == (pytest.approx(np.e / (np.e + 2)), 2, None)


@pytest.mark.parametrize("channels_last", [False, True])
def test_segmenter_gives_each_picture_its_own_pixels(device, channels_last):
    scores = np.random.default_rng(0).random((8, 12, 5), np.float32)
    shapes = ((None, 16, 24, 3), scores) if channels_last else (INPUT, scores.transpose(2, 0, 1).copy())
    sizes = [(100, 77), (3, 5), (1500, 1500)]
    masks = convlite.Segmenter(constant_model(device, *shapes), **PLAIN).run([noise(*size) for size in sizes])
    for mask, size in zip(masks, sizes, strict=True):
        wanted = cv2.resize(scores, size[::-1])
        assert (mask.shape, mask.dtype) == (size, np.uint8)
        np.testing.assert_allclose(np.take_along_axis(wanted, mask[..., None], 2)[..., 0], wanted.max(2), atol=1e-5)


def test_segmenter_undoes_letterboxing_of_a_label_map(device):
    labels = np.arange(16 * 24).reshape(16, 24) % 200
    mask = convlite.Segmenter(constant_model(device, INPUT, labels), **PLAIN | {"fit": "centre"}).run(noise(24, 72))
    np.testing.assert_array_equal(mask, labels[4:12].repeat(3, 0).repeat(3, 1))


def test_segmenter_thresholds_one_channel(device):
    logits = np.random.default_rng(0).standard_normal((1, 16, 24), np.float32)
    model = constant_model(device, INPUT, logits)
    mask = convlite.Segmenter(model, scores="logits", threshold=0.7, **PLAIN).run(noise(16, 24))
    np.testing.assert_array_equal(mask, 1 / (1 + np.exp(-logits[0])) > 0.7)
    with pytest.raises(convlite.InvalidArgumentError, match='"scores"'):
        convlite.Segmenter(model, **PLAIN)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, f"name a preset, one of {', '.join(convlite.presets())}"),
        ({"preset": "resnet"}, 'unknown preset "resnet": the presets are imagenet, '),
        (PLAIN | {"treshold": 1}, 'unknown setting "treshold"'),
        (PLAIN | {"fit": "squash"}, "must be one of stretch, letterbox"),
        (PLAIN | {"mean": (1, 2)}, "mean has 2 numbers"),
        (PLAIN | {"mean": "nan"}, "not a finite number"),
        (PLAIN | {"std": 0}, "std must not be zero"),
        (PLAIN | {"top": 0}, "top holds 0"),
        (PLAIN | {"size": 32}, r"size is 32, but the model's input is \[.*,3,16,24\]"),
        (PLAIN | {"outputs": "z"}, 'no output "z"'),
        (PLAIN | {"names": ["a", "b"]}, "2 class names, but the model has 6 classes"),
        (PLAIN | {"names": []}, "class names is empty"),
        (PLAIN | {"device": "cpu"}, "too late for device"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(convlite.InvalidArgumentError, match=message):
        convlite.Classifier(constant_model("cpu", INPUT, LOGITS), **settings)


def test_preprocessor_tells_the_settings_in_force(tiny_cfg):
    settings = convlite.Preprocessor(tiny_cfg, preset="yolox", fill=3).settings_in_force()
    assert (settings["fill"], settings["order"], settings["sampling"]) == ("3", "bgr", "corners")


def test_open_size_must_be_given():
    model = constant_model("cpu", (None, 3, None, None), LOGITS)
    with pytest.raises(convlite.InvalidArgumentError, match='"size"'):
        convlite.Classifier(model, preset="imagenet")
    assert convlite.Classifier(model, preset="imagenet", size=(20, 30)).run(noise(9, 9))[0].label == 1


@pytest.mark.parametrize("kind", [convlite.Classifier, convlite.Segmenter])
def test_detector_is_no_other_task(tiny_cfg, kind):
    with pytest.raises(convlite.InvalidArgumentError, match="this model is not a"):
        kind(tiny_cfg)


@pytest.mark.parametrize(
    "text",
    ["café #1\nb\n", "café #1\r\nb\r\n", "café #1\rb", "\ufeffcafé #1\nb", " café #1 \t\nb \n\n\n", "\ncafé #1\n\nb\n"],
)
def test_names_file_however_it_was_saved(tiny_cfg, tmp_path, text):
    (tmp_path / "my.names").write_bytes(text.encode())
    assert convlite.Detector(tiny_cfg, names=tmp_path / "my.names").names == ["café #1", "b"]


def test_names_file_in_another_encoding_is_named(tiny_cfg, tmp_path):
    (tmp_path / "my.names").write_bytes("café\nb".encode("latin-1"))
    with pytest.raises(convlite.FileError, match=r"my\.names.*UTF-8"):
        convlite.Detector(tiny_cfg, names=tmp_path / "my.names")


def onnx_with_metadata(rows, metadata):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[1,3,H,W] x) => (float[1,A,B] y) { y = Identity(rows) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([rows]), "rows"))
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


ULTRALYTICS = {
    "author": "Ultralytics",
    "task": "detect",
    "imgsz": "[32, 64]",
    "names": repr({0: "a, b", 1: 'potter\'s "wheel"'}),
}
BY_CLASS = np.pad([[20], [10], [8], [4], [0], [0.5]], [(0, 0), (0, 9)])


@pytest.mark.parametrize(
    ("rows", "metadata"),
    [
        (BY_CLASS, ULTRALYTICS),
        ([[16, 8, 24, 12, 0.5, 1]], ULTRALYTICS | {"end2end": "True"}),
        ([[16, 8, 24, 12, 0.5, 1]], ULTRALYTICS | {"args": "{'batch': 1, 'nms': True}"}),
        (BY_CLASS, {"convlite.preset": "yolov8", "convlite.size": "32,64", "convlite.names": 'a\npotter\'s "wheel"'}),
    ],
)
def test_onnx_metadata_states_the_settings(device, rows, metadata):
    (found,) = convlite.Detector(onnx_with_metadata(rows, metadata), device=device).run(noise(64, 128))
    assert found == (pytest.approx((32, 16, 48, 24)), 0.5, 1, 'potter\'s "wheel"')


COLOURS = {"image_mean": [0.5, 0.25, 0], "image_std": [0.5, 1, 2]}


@pytest.mark.parametrize(
    ("processor", "settings"),
    [
        ({"size": 16}, {"sampling": "antialiased"}),
        ({"size": {"height": 16, "width": 16}, "resample": 3}, {"sampling": "bicubic"}),
        ({"size": {"shortest_edge": 16}, "crop_pct": 0.8}, {"sampling": "antialiased", "fit": "crop", "crop": 0.8}),
        (
            {"size": {"shortest_edge": 32}, "do_center_crop": True, "crop_size": {"height": 16, "width": 16}},
            {"sampling": "antialiased", "fit": "crop", "crop": 0.5},
        ),
    ],
)
def test_hugging_face_configs_state_the_preprocessing(tmp_path, processor, settings):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(COLOURS | processor))
    stated = stated_settings(tmp_path / "onnx" / "model.onnx")
    expected = settings | {"mean": (127.5, 63.75, 0), "std": (127.5, 255, 510)}
    seen = [input_seen("cpu", (1, 3, 16, 16), [noise(50, 70, 3)], **each) for each in (stated, expected)]
    np.testing.assert_allclose(*seen, atol=1e-6)


def test_threads_share_a_task_and_pickles_copy_it(tiny_cfg, device):
    detector = convlite.Detector(tiny_cfg, device=device, names=["a", "b"], threshold=0.1)
    pictures = [noise(20 + seed, 50, 3, seed=seed) for seed in range(64)]
    expected = [detector.run(picture) for picture in pictures]
    assert all(expected)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(detector, pictures)) == expected
    assert pickle.loads(pickle.dumps(detector)).run(pictures[0]) == expected[0]


class HeapStatistics(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


def memory_in_use():
    """The C heap's bytes and Python's blocks. Unlike the resident size, they do not move by whole huge pages."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = HeapStatistics
    _, _, _, _, mapped, _, _, allocated, _, _ = mallinfo().fields
    return np.array([mapped + allocated, sys.getallocatedblocks()])


def test_memory_is_flat_over_ten_thousand_pictures_of_changing_sizes(tiny_cfg, device):
    detector = convlite.Detector(tiny_cfg, device=device, threshold=0.1)
    picture = noise(300, 300, 3)
    detector.run(picture)
    for number in range(11000):
        if number == 1000:
            before = memory_in_use()
        assert detector.run(picture[: 1 + number % 300, : 1 + number % 299].copy())
    np.testing.assert_array_less(memory_in_use() - before, [300_000, 5000])
