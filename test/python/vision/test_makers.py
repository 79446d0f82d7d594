"""Detectors as their own packages build and export them, against those packages' preprocessing and decoders.

Only DETR's weights are trained. Each test is skipped without its package.
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import convlite

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytestmark = pytest.mark.filterwarnings("ignore")

SIDE = 256
OVERLAP = 0.45


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("YOLO_CONFIG_DIR", "YOLOV5_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    torch.manual_seed(0)


@pytest.fixture(params=[(192, 256), (256, 151)], ids=["wide", "tall"])
def picture(request, data):
    """Its pixels are doubled, so that halving it gives the same in 8 bits as in floats."""
    return np.asarray(Image.open(data / "images/dog.jpg").resize(request.param[::-1])).repeat(2, 0).repeat(2, 1)


def enlivened(network, last_layers):
    """New networks score every box alike, and next to nothing."""
    from bench.networks import settle

    for layer in last_layers:
        torch.nn.init.normal_(layer.weight, std=0.4 / layer.in_channels**0.5)
        torch.nn.init.constant_(layer.bias, -1)
    settle(network, SIDE)
    return network.eval()


def export(network, path, *inputs, **options):
    torch.onnx.export(network, inputs or torch.zeros(1, 3, SIDE, SIDE), path, dynamo=False, **options)
    return path


def threshold_for(scores, count=40):
    """About that many scores are above it, and none is close."""
    best = np.sort(np.asarray(scores))[::-1][count // 2 : count]
    gap = np.argmin(np.diff(best))
    return float(best[gap : gap + 2].mean())


def assert_same(detections, rows, clipped_to=None, pixels=0.05):
    """`rows` are corners, score and class."""
    ours = np.array([[*each.box, each.score, each.label] for each in detections])
    if clipped_to is not None:
        ours[:, :4] = ours[:, :4].clip(0, clipped_to.shape[1::-1] * 2)
    assert len(ours) == len(rows) >= 3
    for row in np.asarray(rows):
        assert (np.abs(ours - row) <= [*[pixels] * 4, pixels / 100, 0]).all(1).any(), (row, ours)


@pytest.mark.parametrize(
    ("name", "options"),
    [("yolov8n", {}), ("yolo11n", {"dynamic": True}), ("yolov8n", {"nms": True}), ("yolov10n", {})],
    ids=["yolov8", "yolo11-dynamic", "yolov8-nms", "yolov10"],
)
def test_ultralytics(device, picture, name, options):
    ultralytics = pytest.importorskip("ultralytics")
    model = ultralytics.YOLO(f"{name}.yaml")
    head = model.model.model[-1]
    enlivened(model.model, [each[-1] for part in ("cv3", "one2one_cv3") for each in getattr(head, part, None) or ()])
    file = model.export(format="onnx", imgsz=SIDE, simplify=False, iou=OVERLAP, **options)
    predict = ultralytics.YOLO(file, "detect").predict
    (found,) = predict(picture[..., ::-1].copy(), imgsz=SIDE, iou=OVERLAP, rect=False, verbose=False)
    threshold = threshold_for(found.boxes.conf)
    detections = convlite.Detector(file, device=device, threshold=threshold).run(picture)
    assert_same(detections, found.boxes.data[found.boxes.conf > threshold], picture)
    assert all(each.name == found.names[each.label] for each in detections)


def test_ultralytics_classifier(device, picture):
    ultralytics = pytest.importorskip("ultralytics")
    model = ultralytics.YOLO("yolo11n-cls.yaml")
    enlivened(model.model, [])
    file = model.export(format="onnx", imgsz=224, simplify=False)
    (found,) = ultralytics.YOLO(file, "classify").predict(picture[..., ::-1].copy(), imgsz=224, verbose=False)
    # Pillow rounds to 8 bits after each of its two passes.
    seen = ultralytics.data.augment.classify_transforms(224)(Image.fromarray(picture))
    np.testing.assert_allclose(convlite.Preprocessor(file, device=device).run(picture)[0], seen, atol=1.01 / 255)
    for each in convlite.Classifier(file, device=device, top=50).run(picture):
        assert each.score == pytest.approx(float(found.probs.data[each.label]), rel=0.01)


def test_yolov5(device, picture):
    yolov5 = pytest.importorskip("yolov5")
    from yolov5.utils.augmentations import letterbox
    from yolov5.utils.general import non_max_suppression, scale_boxes

    network = yolov5.models.yolo.Model(Path(yolov5.__file__).parent / "models/yolov5n.yaml")
    head = enlivened(network, network.model[-1].m).model[-1]
    head.export = True
    padded, ratios, margins = letterbox(picture, SIDE, auto=False)
    with torch.no_grad():
        (rows,) = non_max_suppression(network(torch.tensor(padded).permute(2, 0, 1)[None] / 255), 0.01, OVERLAP)
    scale_boxes(padded.shape, rows[:, :4], picture.shape, (ratios, np.floor(margins)))
    threshold = threshold_for(rows[:, 4])
    detector = convlite.Detector(export(network, "v5.onnx"), preset="yolov5", device=device, threshold=threshold)
    assert_same(detector.run(picture), rows[rows[:, 4] > threshold], picture)


def test_centernet_of_mmdetection(device, picture, monkeypatch):
    pytest.importorskip("mmdet")
    monkeypatch.setitem(sys.modules, "mmcv._ext", mock.Mock(__spec__=mock.Mock()))  # Other detectors' compiled layers.
    from mmdet.models import CenterNetHead, CTResNetNeck, ResNet
    from mmengine import ConfigDict

    head = CenterNetHead(64, 64, 80, test_cfg=ConfigDict(topk=100, local_maximum_kernel=3))
    network = torch.nn.Sequential(ResNet(18), CTResNetNeck(512, (256, 128, 64), (4, 4, 4), use_dcn=False), head)
    enlivened(network, [head.heatmap_head[-1]])
    torch.nn.init.constant_(head.wh_head[-1].bias, 9)
    settings = {"preset": "centernet", "scores": "probabilities", "fit": "corner", "device": device}
    x = convlite.Preprocessor(export(network, "centernet.onnx"), **settings).run(picture)
    with torch.no_grad():
        meta = {"batch_input_shape": (SIDE, SIDE), "border": (0, 0, 0, 0), "scale_factor": (0.5, 0.5)}
        (found,) = head.predict_by_feat(*network(torch.tensor(x)), [meta])
    threshold = threshold_for(found.scores)
    rows = torch.column_stack([found.bboxes, found.scores, found.labels])[found.scores > threshold]
    assert_same(convlite.Detector("centernet.onnx", threshold=threshold, **settings).run(picture), rows)


def test_trained_detr(device, data, tmp_path):
    transformers = pytest.importorskip("transformers")
    try:
        network = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
        processor = transformers.AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    except OSError as error:
        pytest.skip(f"needs Hugging Face: {error}")
    network.config.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    sizes = {"pixel_values": {0: "n", 2: "h", 3: "w"}, "pixel_mask": {0: "n", 1: "h", 2: "w"}}
    inputs = torch.zeros(1, 3, 320, 352), torch.ones(1, 320, 352, dtype=torch.int64)
    file = export(network, "model.onnx", *inputs, input_names=list(sizes), dynamic_axes=sizes)

    image = Image.open(data / "images/dog.jpg")
    own = processor(image, return_tensors="pt")["pixel_values"]
    settings = {"size": list(own.shape[2:]), "device": device}
    x = convlite.Preprocessor(file, **settings).run(image)
    np.testing.assert_allclose(x, own, atol=1.01 / 57)  # One step of 255, over the least deviation.
    with torch.no_grad():
        (found,) = processor.post_process_object_detection(network(torch.tensor(x)), 0.7, [image.size[::-1]])
    rows = torch.column_stack([found["boxes"], found["scores"], found["labels"]])
    assert_same(convlite.Detector(file, threshold=0.7, **settings).run(image), rows)
    stretched = convlite.Detector(file, device=device, threshold=0.9).run(image)
    assert {each.name for each in stretched} == {"dog", "bicycle", "truck"}
