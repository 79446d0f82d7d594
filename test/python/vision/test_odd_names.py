"""Names from other people's files stay text in the terminal, JSON, traces, archives, logs and drawings."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from onnx_models import make_model, onnx
from PIL import Image
from stand_ins import noise

import convlite

pytestmark = pytest.mark.usefixtures("in_empty_folder")

ODD = '../[red]"\\{0}%s<b>\x1b[2J\x07\r\x9b\u202e\nconvlite: é'
SHOWN = '../[red]"\\{0}%s<b>\\x1b[2J\\x07\\r\\x9b\\u202e\\nconvlite: é'
# As the library gives a layer's name: on one line, with the bytes of control characters spelled out.
LAYER = '../[red]"\\{0}%s<b>\\x1b[2J\\x07\\x0d\\xc2\\x9b\u202e convlite: é'
# Stands for bytes that are not UTF-8, which protobuf's encoder would refuse.
PLACEHOLDER, MALFORMED = b"@@@@", b"\xff\xc0\xaf\xe2"


def save_model(name, op="Softmax", source=None):
    node = onnx.helper.make_node(op, [source or f"in{name}"], [name], name)
    model = make_model([node], {f"in{name}": np.zeros(1, np.float32)}, {name: np.float32})
    onnx.helper.set_model_props(model, {name: name})
    Path("net.onnx").write_bytes(model.SerializeToString().replace(PLACEHOLDER, MALFORMED))
    return "net.onnx"


def assert_is_text(outcome):
    lines = (outcome.out + outcome.err).split("\n")
    assert all(line.isprintable() for line in lines)
    assert not any(line.startswith("convlite: é") for line in lines)


COMMANDS = ["inspect", "run --save out.npz", "check", "bench --seconds 0.01 --profile --trace trace.json"]


@pytest.mark.parametrize("arguments", COMMANDS)
@pytest.mark.parametrize("name", [ODD, PLACEHOLDER.decode(), "n" * 70_000], ids=["controls", "malformed", "long"])
def test_tensor_commands(arguments, name, command):
    verb, *options = arguments.split()
    outcome = command(verb, save_model(name), *options)
    assert outcome.status == 0
    assert_is_text(outcome)
    assert len(command(verb, "net.onnx", *options, "--json").records) == 1


def test_names_are_escaped_for_the_terminal_and_whole_in_json(command):
    assert f"in{SHOWN}  float32[?]" in command("inspect", save_model(ODD)).out
    (record,) = command("inspect", "net.onnx", "--json").records
    assert (record["outputs"][0]["name"], record["metadata"]) == (ODD, {ODD: ODD})


def test_a_trace_and_the_log_name_the_layer(command):
    command("bench", save_model(ODD), "--seconds", 0.01, "--trace", "trace.json")
    assert [event["name"] for event in json.loads(Path("trace.json").read_text())["traceEvents"]] == [LAYER]
    messages = []
    convlite.load("net.onnx", "cpu", log=lambda _, message: messages.append(message)).run(np.ones(1, np.float32))
    assert messages[-1].startswith(f"{LAYER}: ")


def test_an_archives_members_stay_in_its_folder(command):
    command("run", save_model("../../a/y"), "--save", "out.npz")
    assert zipfile.ZipFile("out.npz").namelist() == ["__/__/a/y.npy"]


@pytest.mark.parametrize("fault", [{"op": ODD}, {"source": ODD}])
def test_errors(fault, command):
    outcome = command("run", save_model(ODD, **fault))
    assert outcome.status == 1
    assert_is_text(outcome)
    with pytest.raises(convlite.Error, match=r"<b>\\x1b\[2J\\x07\\x0d\\xc2\\x9b"):
        convlite.load("net.onnx")


def test_malformed_and_null_bytes_in_errors():
    with pytest.raises(convlite.InvalidModelError, match=r'tensor "é😀\\xff\\xc0\\xaf\\xe2" is not defined'):
        convlite.load(save_model("y", source="é😀@@@@"))
    with pytest.raises(convlite.InvalidModelError, match="a name holds a null byte"):
        convlite.load(save_model("y\0z"))


def test_class_and_picture_names(command, tiny_cfg):
    name = ODD.replace("\n", "").replace("\r", "") + "w" * 1000
    Path("odd.names").write_text(f"{name}\n{name}")
    picture = f"{ODD.removeprefix('../')}.png"
    Image.fromarray(noise(48, 64, 3)).save(picture)
    outcome = command("detect", tiny_cfg, picture, "--names", "odd.names", "--save", "drawn")
    assert SHOWN.replace("\\n", "").replace("\\r", "") in outcome.out
    assert_is_text(outcome)
    assert [Image.open(path).size for path in Path("drawn").iterdir()] == [(64, 48)]
    (record,) = command("detect", tiny_cfg, picture, "--names", "odd.names", "--json").records
    assert (record["picture"], record["detections"][0]["name"]) == (picture, name)
