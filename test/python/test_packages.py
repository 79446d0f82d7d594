"""Each way of getting convlite runs a trained model and a kernel. `make test-packages` runs these."""

import shutil
import sys
import tarfile

import manual
import numpy as np
import pytest
from manual import ROOT, run

import convlite
from convlite import ops

pytestmark = pytest.mark.packages

FROM_SOURCE = {"CONVLITE_LIB_DIR": None, "LD_LIBRARY_PATH": None}


@pytest.fixture
def score(data, tmp_path):
    """What each page's first program prints, with the trained MobileNet that this puts in the test's folder."""
    path = shutil.copy(data / "onnx" / "mobilenetv2_qdq_int8.onnx", tmp_path / "net.onnx")
    (logits,) = convlite.load(path, device="cpu").run(np.zeros((1, 3, 224, 224), np.float32))
    return pytest.approx(ops.softmax(logits, 1)[0, 0], rel=1e-4)


def python_score(folder, requirement):
    run(folder, sys.executable, "-m", "venv", "--without-pip", "env")
    run(folder, sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-compile", requirement)
    assert list(folder.glob("env/lib/*/site-packages/convlite/_native.pyi"))
    assert "detect" in run(folder, "env/bin/convlite", "--help", PYTHONPATH=None)
    source = manual.blocks("python.md", "python")[0]
    return manual.printed_score(run(folder, "env/bin/python", "-c", source, PYTHONPATH=None))


def rust_score(folder, *origin):
    manual.write_crate(folder, manual.blocks("rust.md", "rust")[0])
    run(folder, "cargo", "add", "convlite", *origin)
    run(folder, "cargo", "build", **FROM_SOURCE)
    return manual.printed_score(run(folder, "target/debug/app", **FROM_SOURCE))


def test_wheel(tmp_path, score):
    run(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    run(tmp_path, "auditwheel", "repair", *tmp_path.glob("*.whl"))
    (wheel,) = tmp_path.glob("wheelhouse/convlite-*manylinux*.whl")
    assert python_score(tmp_path, wheel) == score
    assert next(tmp_path.glob("env/lib/*/site-packages/convlite/libconvlite.so.0")).stat().st_size < 6e6


def test_pip_from_git(tmp_path, score):
    assert python_score(tmp_path, f"git+{ROOT.as_uri()}") == score


def test_cargo_from_git(tmp_path, score):
    assert rust_score(tmp_path, "--git", ROOT.as_uri()) == score


def test_cargo_package(tmp_path, score):
    run(ROOT / "rust", "cargo", "package", "--workspace", "--no-verify", "--allow-dirty", "--target-dir", tmp_path)
    for crate in tmp_path.glob("package/*.crate"):
        with tarfile.open(crate) as archive:
            archive.extractall(tmp_path / "crates")
    safe, raw = (tmp_path / "crates" / f"{name}-{convlite.__version__}" for name in ("convlite", "convlite-sys"))
    (tmp_path / ".cargo").mkdir()
    (tmp_path / ".cargo" / "config.toml").write_text(f'[patch.crates-io]\nconvlite-sys = {{ path = "{raw}" }}\n')
    assert rust_score(tmp_path, "--path", safe) == score


@pytest.mark.parametrize("build_and_run", [manual.run_with_cmake, manual.run_with_pkg_config])
def test_c(tmp_path, score, build_and_run):
    libraries = manual.install(tmp_path / "prefix")
    assert manual.printed_score(build_and_run(tmp_path, libraries, manual.blocks("c.md", "c")[0])) == score
