"""Fixtures that all the Python tests share."""

import os
from pathlib import Path

import bench  # noqa: F401 (It turns the oracles' usage reports off.)
import fuzz_seeds
import pytest

import convlite

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session", autouse=True)
def seeds():
    """With $CONVLITE_SEEDS set, the models that the tests run are saved there for the fuzz targets."""
    with pytest.MonkeyPatch.context() as patch:
        if folder := os.environ.get("CONVLITE_SEEDS"):
            fuzz_seeds.record(Path(folder), patch)
        yield


@pytest.fixture(scope="session")
def cuda():
    """The name of the GPU."""
    if len(convlite.devices()) == 1:
        pytest.skip("needs a GPU, and a build with CUDA")
    return "cuda"


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    """Each device in turn."""
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def data():
    """The folder of trained models and photographs, which is not part of the repository."""
    folder = Path(os.environ.get("CONVLITE_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"needs the test data in {folder}, or in $CONVLITE_DATA")
    return folder


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")
