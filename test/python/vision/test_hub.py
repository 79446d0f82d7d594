"""Models by name, from a stand-in for Hugging Face."""

import json
import shutil

import pytest
from PIL import Image
from stand_ins import noise

import convlite

huggingface_hub = pytest.importorskip("huggingface_hub")
onnx = pytest.importorskip("onnx")

MEANS = """<ir_version: 8, opset_import: ["" : 17]>
g (float[N,C,H,W] pixel_values) => (float[N,C] logits) { logits = ReduceMean<axes=[2,3], keepdims=0>(pixel_values) }"""


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The folder that stands for me/net. A file reaches the cache only by being downloaded."""
    remote, cache = tmp_path / "remote", tmp_path / "cache"
    (remote / "onnx").mkdir(parents=True)
    (cache / "onnx").mkdir(parents=True)

    def list_files(name):
        if name != "me/net" or not remote.exists():
            raise ConnectionError("no answer")
        return sorted(str(path.relative_to(remote)) for path in remote.rglob("*.*"))

    def download(_, file):
        return str(cache / file) if (cache / file).exists() else shutil.copy(remote / file, cache / file)

    def cached(_, file):
        return str(cache / file) if (cache / file).exists() else None

    monkeypatch.setattr(huggingface_hub, "list_repo_files", list_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    return remote


def test_configs_come_with_the_model_and_the_cache_serves_offline(repository, command, tmp_path):
    for name in ("model.onnx", "model_fp16.onnx"):
        onnx.save(onnx.parser.parse_model(MEANS), repository / "onnx" / name)
    (repository / "config.json").write_text(json.dumps({"id2label": {"0": "red", "1": "green", "2": "blue"}}))
    (repository / "preprocessor_config.json").write_text(json.dumps({"size": 8, "do_normalize": False}))
    Image.new("RGB", (20, 10), "blue").save(tmp_path / "blue.png")
    online = command("classify", "hf:me/net", tmp_path / "blue.png", "--top", 1, "--json")
    assert online.records[0]["classes"] == [{"score": 0.5761, "class": 2, "name": "blue"}]
    shutil.rmtree(repository)
    assert command("classify", "hf:me/net", tmp_path / "blue.png", "--top", 1, "--json") == online


def test_cfg_brings_its_weights(repository, tiny_cfg):
    shutil.copytree(tiny_cfg.parent, repository, dirs_exist_ok=True)
    picture = noise(9, 9, 3)
    assert convlite.Detector("hf:me/net/tiny.cfg").run(picture) == convlite.Detector(tiny_cfg).run(picture) != []


@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        (["a.onnx", "b.onnx"], "hf:me/net", "name one of its models.*a.onnx, b.onnx"),
        (["a.onnx"], "hf:me/net/b.onnx", "no such file; its files are a.onnx"),
        (["pytorch_model.bin"], "hf:me/net", "no ONNX file"),
        ([], "hf:me/other", "cannot download hf:me/other: no answer"),
        ([], "hf:net", "hf:OWNER/NAME"),
    ],
)
def test_errors(repository, files, name, message):
    for file in files:
        (repository / file).touch()
    with pytest.raises(convlite.Error, match=message):
        convlite.load(name)
