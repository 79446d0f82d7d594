"""The programs of the manual's page for each language."""

import re
import shutil
import sys
from pathlib import Path

import manual
import numpy as np
import pytest
from onnx import helper
from onnx_models import make_model, random

import convlite

BIAS = random(1000)
SCORE = np.exp(BIAS[0]) / np.exp(BIAS).sum()  # Of class 0, for the black picture of each page's first program.


@pytest.fixture
def folder(tmp_path):
    nodes = [
        helper.make_node("Conv", ["x", "filters"], ["features"], strides=[8, 8]),
        helper.make_node("ReduceMean", ["features", "pixels"], ["means"], keepdims=0),
        helper.make_node("Gemm", ["means", "weights", "bias"], ["logits"]),
    ]
    constants = {"filters": random(8, 3, 3, 3), "pixels": np.array([2, 3]), "weights": random(8, 1000), "bias": BIAS}
    model = make_model(nodes, {"x": random(1, 3, 224, 224)}, {"logits": "float32"}, constants)
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    return tmp_path


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    if not (manual.BUILD / "cmake_install.cmake").exists():
        pytest.skip(f"needs the build in {manual.BUILD}, or in $CONVLITE_BUILD")
    return manual.install(tmp_path_factory.mktemp("prefix"))


def programs(page, language):
    return pytest.mark.parametrize(
        "source", [pytest.param(block, id=str(index)) for index, block in enumerate(manual.blocks(page, language))]
    )


def check(source, output):
    assert output or "assert" in source
    if "softmax" in source:
        assert manual.printed_score(output) == pytest.approx(SCORE, rel=1e-4)


@programs("python.md", "python")
def test_python(folder, source):
    package = Path(convlite.__file__).parents[1]
    check(source, manual.run(folder, sys.executable, "-c", source, PYTHONPATH=package))


@programs("c.md", "c")
@pytest.mark.parametrize("build_and_run", [manual.run_with_cmake, manual.run_with_pkg_config])
def test_c(folder, libraries, source, build_and_run):
    check(source, build_and_run(folder, libraries, source))


@programs("c.md", "cpp")
def test_cpp(folder, libraries, source):
    check(source, manual.run_with_pkg_config(folder, libraries, source, "cpp"))


@programs("rust.md", "rust")
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs Cargo")
def test_rust(folder, libraries, source):
    manual.write_crate(folder, source)
    manual.run(folder, "cargo", "add", "convlite", "--path", manual.ROOT / "rust" / "convlite")
    shutil.copy(manual.ROOT / "rust" / "Cargo.lock", folder)
    settings = {"CONVLITE_LIB_DIR": libraries, "LD_LIBRARY_PATH": libraries}
    check(source, manual.run(folder, "cargo", "run", "--target-dir", manual.ROOT / "rust" / "target", **settings))


@pytest.mark.parametrize("page", ["c.md", "migration.md"])
def test_the_c_names_exist(page):
    def names(path):
        return set(re.findall(r"\bcvl_\w+", path.read_text()))

    assert names(manual.ROOT / "docs" / page) <= names(manual.ROOT / "c_api" / "include" / "convlite.h")
