"""The files that the commands take and write."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from stand_ins import noise

import convlite

pytestmark = pytest.mark.usefixtures("in_empty_folder")

CLEAN = Image.fromarray(noise(6, 8, 3)).resize((64, 48), Image.Resampling.NEAREST)
GREY = CLEAN.convert("L")


@pytest.fixture
def detect(command, tiny_cfg):
    return lambda *arguments: command("detect", tiny_cfg, *arguments, "--device", "cpu", "--json")


def save(image, name, **options):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    image.save(name, **options)
    return name


def turned(orientation, name, **options):
    """Stored so that it is upright once the tag is obeyed."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    stored = CLEAN.copy()
    stored.info["exif"] = exif.tobytes()
    exif[ExifTags.Base.Orientation] = orientation
    return save(ImageOps.exif_transpose(stored), name, exif=exif, **options)


FORMS = {
    **{f"exif_{n}": (CLEAN, lambda n=n: turned(n, "a.png")) for n in range(2, 9)},
    "exif_webp": (CLEAN, lambda: turned(6, "a.webp", lossless=True)),
    "exif_tiff": (CLEAN, lambda: turned(6, "a.tif")),
    "grey": (GREY, lambda: save(GREY, "a.png")),
    "grey_alpha": (GREY, lambda: save(GREY.convert("LA"), "a.png")),
    "one_bit": (GREY.convert("1"), lambda: save(GREY.convert("1"), "a.png")),
    "sixteen_bit_png": (GREY, lambda: save(Image.fromarray(np.asarray(GREY) * np.uint16(257)), "a.png")),
    "sixteen_bit_pgm": (GREY, lambda: save(Image.fromarray(np.asarray(GREY) * np.uint16(257)), "a.pgm")),
    "palette": (CLEAN.quantize(), lambda: save(CLEAN.quantize(), "a.gif")),
    "palette_alpha": (CLEAN.quantize(), lambda: save(CLEAN.quantize(), "a.png", transparency=bytes([128] * 48))),
    "alpha": (CLEAN, lambda: save(CLEAN.convert("RGBA"), "a.png")),
    "cmyk": (CLEAN, lambda: save(CLEAN.convert("CMYK"), "a.tif")),
    "wrong_extension": (CLEAN, lambda: save(CLEAN, "a.jpg", format="PNG")),
    "name": (CLEAN, lambda: save(CLEAN, "été [1] *.PNG")),
    "name_not_utf8": (CLEAN, lambda: save(CLEAN, os.fsdecode(b"caf\xe9.png"))),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
def test_picture_as_people_have_it(detect, form):
    clean, write = FORMS[form]
    name = write()
    (in_folder,) = detect(".").records
    expected, named = detect(save(clean.convert("RGB"), "clean/c.png"), name, "--save", "drawn").records
    assert named["picture"] == name
    assert named["detections"] == in_folder["detections"] == expected["detections"] != []


def test_folders_and_patterns(detect):
    for name in ("in [x]/b.png", "in [x]/deep/a.JPG", "in [x]/.hidden.png", "other/1.png", "other/2.bmp"):
        save(CLEAN, name)
    Path("in [x]/notes.txt").write_text("no picture")
    outcome = detect("in [x]/", "other/*.png", "**/*.bmp", "*/*/*.jpg")
    assert [each["picture"] for each in outcome.records] == [
        "in [x]/b.png",
        "in [x]/deep/a.JPG",
        "other/1.png",
        "other/2.bmp",
        "in [x]/deep/a.JPG",
    ]
    assert (outcome.status, outcome.err) == (0, "")


@pytest.mark.parametrize("batch", [1, 4])
def test_unreadable_files_are_named_and_the_rest_go_on(detect, batch):
    good = save(CLEAN, "good.png")
    Path("text.jpg").write_text("no picture")
    Path("empty.png").touch()
    Path("cut.png").write_bytes(Path(good).read_bytes()[:-100])
    Path("cut.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    Path("bare").mkdir()
    save(Image.new("L", (70000, 1)), "wide.png")
    bad = ["text.jpg", "empty.png", "cut.png", "missing.png", "cut.mp4", "bare", "*.webp", "wide.png"]
    outcome = detect(good, *bad, good, "--batch", batch)
    assert outcome.status == 1
    assert outcome.records == detect(good, good).records
    assert all(f'"{name}"' in line for name, line in zip(bad, outcome.err.splitlines(), strict=True))


def test_save_overwrites_nothing(detect):
    inputs = [save(CLEAN, "a/x.png"), save(GREY, "b/x.png"), save(CLEAN, "a/x-2.png"), save(CLEAN, "b/x.bmp")]
    before = [Path(name).read_bytes() for name in inputs]
    saved = [each["saved"] for _ in range(2) for each in detect(*inputs, "--save", "a").records]
    assert [Path(name).read_bytes() for name in inputs] == before
    assert len({*saved, *inputs}) == len(list(Path().rglob("*.*"))) == 12


def test_save_draws_the_boxes(detect):
    (record,) = detect(save(Image.new("RGB", (900, 900)), "black.png"), "--save", "out", "--threshold", 0.1).records
    drawn = np.asarray(Image.open(record["saved"])).any(2)
    x1, y1, x2, y2 = np.clip(record["detections"][0]["box"], 0, 899).astype(int)
    assert drawn[y1:y2, x1 + 1].all()
    assert drawn[y2 - 1, x1:x2].all()
    assert drawn.mean() < 0.3


@pytest.mark.parametrize("degrees", [0, 90, -90])
def test_video(detect, degrees):
    av = pytest.importorskip("av", reason="needs PyAV")
    frames = [noise(33, 47, 3, seed=seed) for seed in range(5)]
    with Path("a: clip.MOV").open("wb") as file, av.open(file, "w", "mov") as container:
        stream = container.add_stream("png", rate=10)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = 47, 33, "rgb24"
        stream.set_display_rotation(degrees)
        for frame in [*(av.VideoFrame.from_ndarray(each) for each in frames), None]:
            container.mux(stream.encode(frame))
    stills = [save(Image.fromarray(frame).rotate(degrees, expand=True), f"{i}.png") for i, frame in enumerate(frames)]
    records = detect("a: clip.MOV", "a: clip.MOV", "--save", "out", "--batch", 1).records
    assert [(each["frame"], each["seconds"]) for each in records] == [(i, i / 10) for i in range(5)] * 2
    assert [each["detections"] for each in records] == [each["detections"] for each in detect(*stills * 2).records]
    assert len(detect("out").records) == 10


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"})])
def test_video_that_was_cut_short_is_named(detect, name, options):
    av = pytest.importorskip("av", reason="needs PyAV")
    with av.open(name, "w", options=options) as container:
        video, sound = container.add_stream("mpeg4", rate=5, width=64, height=48), container.add_stream("aac", 8000)
        for frame in [*(av.VideoFrame.from_ndarray(noise(48, 64, 3, seed=seed)) for seed in range(30)), None]:
            container.mux(video.encode(frame))
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 9 * 8000), np.float32), "fltp")  # It outlasts the frames.
        silence.sample_rate, silence.pts = 8000, 0
        container.mux([*sound.encode(silence), *sound.encode(None)])
    whole = detect(name)
    assert (whole.status, len(whole.records)) == (0, 30)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    cut = detect(name)
    assert (cut.status, cut.records[:5]) == (1, whole.records[:5])
    assert f'cannot read "{name}": it ends after' in cut.err


@pytest.mark.parametrize("key", ["threads", "model", "output"])
def test_set_takes_only_settings(detect, capsys, key):
    with pytest.raises(SystemExit):
        detect("a.png", "--set", f"{key}=1")
    assert f"{key} is not a task's setting" in capsys.readouterr().err


@pytest.fixture
def annotated(tiny_cfg):
    """Annotations that are the model's own detections, under ids that are not its classes."""
    detector = convlite.Detector(tiny_cfg, device="cpu")
    images, boxes = [], []
    for number in (7, 9):
        name = save(Image.fromarray(noise(90, 120, 3, seed=number)), f"photos/{number * 2:04}.png")
        images.append({"id": number, "file_name": Path(name).name})
        for (x1, y1, x2, y2), _, label, _ in detector.run(name):
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            boxes.append({"id": len(boxes) + 1, "image_id": number, "category_id": (3, 5)[label], **box})
    categories = [{"id": 3, "name": "cat"}, {"id": 5, "name": "dog"}]
    Path("truth.json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}))
    return boxes


def test_coco_results(detect, annotated):
    detect("photos", "--coco", "found.json", "--annotations", "truth.json")
    for found, truth in zip(json.loads(Path("found.json").read_text()), annotated, strict=True):
        assert (found["image_id"], found["category_id"]) == (truth["image_id"], truth["category_id"])
        assert found["bbox"] == pytest.approx(truth["bbox"], abs=0.01)
    detect("photos", "--coco", "found.json")
    assert {each["image_id"] for each in json.loads(Path("found.json").read_text())} == {14, 18}
    assert "is one of the inputs" in detect("photos", "--coco", "truth.json", "--annotations", "truth.json").err


def test_eval_matches_categories_by_name(command, tiny_cfg, annotated):
    pytest.importorskip("pycocotools")

    def precision(names):
        Path("my.names").write_text(names)
        (record,) = command(
            "eval", tiny_cfg, "truth.json", "--pictures", "photos", "--names", "my.names", "--json"
        ).records
        assert record["pictures"] == 2
        return record["mAP"]

    assert precision("cat\ndog") == precision("chat\nchien") == 1
    assert precision("dog\ncat") < 0.9


def test_eval_of_a_classifier(command):
    Path("net.cfg").write_text("[net]\nwidth=2\nheight=2\nchannels=3\n[avgpool]\n[softmax]")
    Path("net.weights").write_bytes(bytes(16))
    for colour in ("red", "blue"):
        save(Image.new("RGB", (4, 4), colour), f"{colour} one.png")
    Path("my.names").write_text("r\ng\nb")
    Path("truth.tsv").write_bytes(
        "\ufeffred one.png\t0\r\ngone.png\t1\r\nblue one.png\tb\r\n\r\nred one.png\t2".encode()
    )
    outcome = command("eval", "net.cfg", "truth.tsv", "--names", "my.names", "--json")
    assert outcome.records == [{"pictures": 3, "top1": 0.666667, "top5": 1}]
    assert outcome.status == 1
    assert "gone.png" in outcome.err
