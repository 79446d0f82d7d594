"""Each kind of head against a decoder in NumPy, which works in the picture's pixels."""

import numpy as np
import pytest
from darknet_files import make_cfg, pack, seeded_arrays
from formulas import sigmoid, softmax
from stand_ins import PLAIN, constant_model, darknet_resize, noise

import convlite

INPUT = (None, 3, 64, 96)
# Letterboxed into that input, this picture is a quarter as large, and lies 8 pixels down if it is centred.
PICTURE = noise(192, 384, 3)
WHOLE = np.array([384, 192])


def uniform(*shape, low=0.0, high=1.0):
    return np.random.default_rng(sum(shape)).uniform(low, high, shape).astype(np.float32)


def corners(centres, sizes):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1).reshape(-1, 4)


def cells(rows, columns):
    return np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)


def best_only(scores):
    return scores * (np.arange(scores.shape[1]) == scores.argmax(1, keepdims=True))


def overlaps(box, others, power):
    low, high = others[:, :2], others[:, 2:]
    shared = (np.minimum(box[2:], high) - np.maximum(box[:2], low)).clip(0).prod(1)
    iou = shared / ((box[2:] - box[:2]).prod() + (high - low).prod(1) - shared)
    distance = (((box[:2] + box[2:] - low - high) / 2 / WHOLE) ** 2).sum(1)
    diagonal = (((np.maximum(box[2:], high) - np.minimum(box[:2], low)) / WHOLE) ** 2).sum(1)
    return iou - (distance / diagonal) ** power if power else iou


def select(boxes, scores, limit=0.45, power=0, threshold=0.25):
    """Rows of (x1, y1, x2, y2, score, class), by falling score."""
    rows = []
    for label, column in enumerate(scores.T):
        order = np.argsort(-column, kind="stable")[: (column > threshold).sum()]
        while order.size:
            rows.append([*boxes[order[0]], column[order[0]], label])
            order = order[1:][~(overlaps(boxes[order[0]], boxes[order[1:]], power) > limit)]
    return np.array(sorted(rows, key=lambda row: -row[4]))


def assert_finds(detector, expected, picture=PICTURE):
    assert len(expected) >= 5
    for detections in detector.run([picture, picture]):
        actual = np.array([[*each.box, each.score, each.label] for each in detections])
        np.testing.assert_allclose(actual[:, 4], expected[:, 4], atol=1e-5)
        # Scores that differ in their last bits may swap places, so each row is matched by its class and box.
        for row in expected:
            near = actual[np.abs(actual[:, 4] - row[4]) < 1e-5]
            assert np.isclose(near, row, rtol=1e-4, atol=0.01).all(1).any(), row


def darknet(device, net, *sections):
    """The detector, and the raw outputs for PICTURE."""
    cfg = make_cfg(f"net channels=3 height=64 width=96 {net}", *sections)
    model = convlite.load(cfg.encode(), device, weights=pack(seeded_arrays(cfg)))
    x = np.full((64, 96, 3), 127.5)
    rows = slice(8, 56) if net else slice(0, 64)
    x[rows] = darknet_resize(PICTURE, rows.stop - rows.start, 96)
    outputs = model.run((x / 255).transpose(2, 0, 1)[None].astype(np.float32))
    return convlite.Detector(model), [output[0].astype(np.float64) for output in outputs]


def by_cell(output, anchors):
    return output.reshape(anchors, -1, *output.shape[1:]).transpose(2, 3, 0, 1)


@pytest.mark.parametrize(
    ("new_coords", "nms", "power"),
    [(0, "", 0), (0, "nms_kind=greedynms beta_nms=2", 0.6), (1, "nms_kind=diounms beta_nms=0.3", 0.3)],
)
@pytest.mark.parametrize("net", ["", "letter_box=1"])
def test_darknet_yolo(device, net, new_coords, nms, power):
    anchors = np.array([[10, 14], [23, 27], [37, 28]])
    convolution = f"convolutional filters=16 activation={'logistic' if new_coords else 'linear'}"
    head = f"yolo classes=3 num=3 anchors=10,14,23,27,37,28 new_coords={new_coords}"
    detector, outputs = darknet(
        device,
        net,
        *("dropout", f"{convolution} size=16 stride=16", f"{head} mask=1,2 scale_x_y=1.1", "route layers=0"),
        *(f"{convolution} size=8 stride=8", f"{head} mask=0,1 scale_x_y=2 {nms}"),
    )
    boxes, scores = [], []
    for output, mask, stride, scale in zip(outputs, ([1, 2], [0, 1]), (16, 8), (1.1, 2), strict=True):
        raw = by_cell(output, 2)
        t = raw if new_coords else sigmoid(raw)
        centres = (cells(*raw.shape[:2])[:, :, None] + scale * t[..., :2] - (scale - 1) / 2) * stride
        sizes = anchors[mask] * (4 * raw[..., 2:4] ** 2 if new_coords else np.exp(raw[..., 2:4]))
        boxes.append(corners((centres - [0, 8]) * 4, sizes * 4) if net else corners(centres * [4, 3], sizes * [4, 3]))
        scores.append((t[..., 4:5] * t[..., 5:]).reshape(-1, 3))
    assert_finds(detector, select(np.concatenate(boxes), np.concatenate(scores), power=power))


@pytest.mark.parametrize("with_softmax", [0, 1])
def test_darknet_region(device, with_softmax):
    detector, (output,) = darknet(
        device,
        "",
        "convolutional filters=16 size=8 stride=8 activation=linear",
        f"region classes=3 num=2 anchors=1.5,2,4,3 softmax={with_softmax}",
    )
    raw = by_cell(output, 2)
    centres = (cells(8, 12)[:, :, None] + sigmoid(raw[..., :2])) / [12, 8]
    sizes = np.exp(raw[..., 2:4]) * [[1.5, 2], [4, 3]] / [12, 8]
    scores = sigmoid(raw[..., 4:5]) * (softmax(raw[..., 5:]) if with_softmax else raw[..., 5:])
    assert_finds(detector, select(corners(centres * WHOLE, sizes * WHOLE), scores.reshape(-1, 3)))


@pytest.mark.parametrize("flags", [0, 1])
def test_darknet_detection(device, flags):
    detector, (flat,) = darknet(
        device,
        "",
        f"connected output={25 * 12} activation=logistic",
        f"detection classes=2 num=2 side=5 coords=4 softmax={flags} sqrt={flags}",
    )
    classes, objectness, raw = (
        flat[:50].reshape(5, 5, 1, 2),
        flat[50:100].reshape(5, 5, 2, 1),
        flat[100:].reshape(5, 5, 2, 4),
    )
    boxes = corners((cells(5, 5)[:, :, None] + raw[..., :2]) / 5 * WHOLE, raw[..., 2:] ** (1 + flags) * WHOLE)
    assert_finds(detector, select(boxes, (objectness * (softmax(classes) if flags else classes)).reshape(-1, 2)))


def detector_of(device, preset, *outputs, **settings):
    return convlite.Detector(constant_model(device, INPUT, *outputs), preset=preset, **settings)


def pixel_rows(columns):
    """Boxes in the input's pixels, then scores; and the boxes in the picture's."""
    rows = uniform(300, columns) * np.float32([96, 64, 40, 40] + [1] * (columns - 4))
    return rows, corners((rows[:, :2] - [0, 8]) * 4, rows[:, 2:4] * 4)


def test_yolov5(device):
    rows, boxes = pixel_rows(9)
    assert_finds(detector_of(device, "yolov5", rows), select(boxes, rows[:, 4:5] * best_only(rows[:, 5:])))


@pytest.mark.parametrize("preset", ["yolov8", "yolo11"])
def test_yolov8(device, preset):
    rows, boxes = pixel_rows(9)
    assert_finds(detector_of(device, preset, rows.T.copy()), select(boxes, best_only(rows[:, 4:])))


def test_threshold_overlap_and_labels_can_be_set(device):
    rows, boxes = pixel_rows(9)
    detector = detector_of(device, "yolov8", rows.T.copy(), threshold=0.6, overlap=0.2, labels="all")
    assert_finds(detector, select(boxes, rows[:, 4:], limit=0.2, threshold=0.6))


def finished_rows():
    """Corners, score and class; and those that pass, in the picture's pixels."""
    rows = uniform(50, 6) * np.float32([96, 64, 40, 40, 1, 3])
    rows[:, 2:4] += rows[:, :2]
    rows[:, 5] = np.floor(rows[:, 5])
    placed = (rows - [0, 8, 0, 8, 0, 0]) * [4, 4, 4, 4, 1, 1]
    return rows, placed[np.argsort(-rows[:, 4])[: (rows[:, 4] > 0.25).sum()]]


def test_end_to_end(device):
    rows, expected = finished_rows()
    assert_finds(detector_of(device, "yolo-end-to-end", rows, names=["a", "b", "c"]), expected)
    apart = rows[:, :4].copy(), rows[:, 5].astype(np.int64), rows[:, 4].copy()
    assert_finds(detector_of(device, "yolo-end-to-end", *apart, classes=3), expected)


def test_end_to_end_whose_length_depends_on_the_picture(device):
    rows, expected = finished_rows()
    graph = convlite.Graph()
    is_lit = graph.add(
        "Greater", graph.add("ReduceMax", graph.input("x", (1, *INPUT[1:])), keepdims=0), np.float32(0.5)
    )
    numbered = np.pad(rows[:, [0, 1, 2, 3, 5, 4]], [(0, 0), (1, 0)])
    graph.output("y", graph.add("Compress", numbered, graph.add("And", is_lit, np.ones(50, bool)), axis=0))
    detector = convlite.Detector(graph.build(device), preset="yolo-end-to-end", classes=3)
    assert detector.run(np.zeros_like(PICTURE)) == []
    assert_finds(detector, expected)


def test_yolox(device):
    grid = np.concatenate([cells(64 // stride, 96 // stride).reshape(-1, 2) for stride in (8, 16, 32)])
    strides = np.repeat([8, 16, 32], [96, 24, 6])[:, None]
    rows = uniform(126, 8)
    boxes = corners((rows[:, :2] + grid) * strides * 4, np.exp(rows[:, 2:4]) * strides * 4)
    assert_finds(detector_of(device, "yolox", rows), select(boxes, rows[:, 4:5] * best_only(rows[:, 5:])))


def test_ssd(device):
    scores, boxes = softmax(uniform(200, 3, high=4)), corners(uniform(200, 2), uniform(200, 2, high=0.4)[::-1])
    detector = detector_of(device, "ssd", boxes, scores, names=["cat", "dog"])
    assert_finds(detector, select(boxes * np.tile(WHOLE, 2), scores * [0, 1, 1]))
    assert detector.names == ["background", "cat", "dog"]


def test_ssd_with_anchors(device):
    logits, offsets = uniform(54, 4, high=4), uniform(54, 4, low=-3, high=3)[::-1].copy()
    centres = np.concatenate(
        [(cells(4, 6).repeat(2, 1).reshape(-1, 2) + 0.5) * 16, (cells(2, 3).reshape(-1, 2) + 0.5) * 32]
    )
    sizes = np.array([[20, 10], [12, 24]] * 24 + [[40, 40]] * 6)
    boxes = corners((centres + 0.1 * offsets[:, :2] * sizes) * [4, 3], sizes * np.exp(0.2 * offsets[:, 2:]) * [4, 3])
    anchors = {"anchors.0": (20, 10, 12, 24), "anchors.1": (40, 40)}
    detector = detector_of(device, "ssd", logits, offsets, scores="logits", strides=(16, 32), **anchors)
    assert_finds(detector, select(boxes, softmax(logits) * [0, 1, 1, 1]))


def test_centernet(device):
    heat, sizes, offsets = uniform(3, 16, 24, low=-4, high=0), uniform(2, 16, 24, high=9), uniform(16, 24, 2)
    padded = np.pad(heat, [(0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    peaks = heat == np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).max((3, 4))
    boxes = corners(((cells(16, 24) + offsets) * 4 - [0, 8]) * 4, sizes.transpose(1, 2, 0) * 16)
    detector = detector_of(device, "centernet", offsets.transpose(2, 0, 1).copy(), sizes, heat, outputs="y2,y1,y0")
    assert_finds(detector, select(boxes, (sigmoid(heat) * peaks).reshape(3, -1).T, limit=1))


def test_detr(device):
    logits, raw = uniform(100, 6, high=5), uniform(100, 4)
    expected = select(corners(raw[:, :2] * WHOLE, raw[:, 2:] * WHOLE), best_only(softmax(logits)[:, :-1]), limit=1)
    assert_finds(detector_of(device, "detr", logits, raw), expected)


def test_picture_with_no_detections(device):
    assert detector_of(device, "yolov5", np.zeros((300, 9), np.float32)).run(PICTURE) == []


@pytest.mark.parametrize("classes", [1, 3])
def test_thirty_thousand_candidates(device, classes):
    """Each of 15,000 separate boxes has a twin with a lower score."""
    centres = np.tile(cells(100, 150).reshape(-1, 2) * 0.625 + 0.3125, (2, 1))
    scores = np.linspace(0.99, 0.3, 30000)[:, None] * np.eye(classes)[np.arange(30000) % classes]
    rows = np.hstack([centres, np.full((30000, 2), 0.5), scores]).astype(np.float32)
    found = detector_of(device, "yolov8", rows.T.copy(), **PLAIN).run(noise(64, 96, 3))
    np.testing.assert_allclose([each.box for each in found], corners(centres[:15000], 0.5), atol=1e-4)
    assert [each.label for each in found] == [index % classes for index in range(15000)]


@pytest.mark.parametrize(
    ("preset", "shapes", "message"),
    [
        ("yolov8", [(300, 9)], "as YOLOv5's would"),
        ("yolov5", [(9, 300)], "as YOLOv8's would"),
        ("yolox", [(300, 9)], "300 boxes, but its strides give 126"),
        ("ssd", [(300, 9)], "it reads 2 outputs, but the model has 1"),
        ("detr", [(9, 5), (9, 5)], r"this head reads floats of \[N,boxes,4\]"),
        ("yolo-end-to-end", [(300, 6)], '"classes"'),
        ("imagenet", [(1000,)], '"head"'),
    ],
)
def test_head_that_does_not_fit_is_refused(preset, shapes, message):
    with pytest.raises(convlite.InvalidArgumentError, match=message):
        detector_of("cpu", preset, *(uniform(*shape) for shape in shapes))
