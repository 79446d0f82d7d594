"""The benchmark networks' files. Those with seeded weights are made on first need, which takes PyTorch."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def data_folder() -> Path:
    """Trained models and Darknet cfgs, which are not part of the repository."""
    return Path(os.environ.get("CONVLITE_DATA", ROOT.parent / "shared" / "data"))


def cache_folder() -> Path:
    return Path(os.environ.get("CONVLITE_ZOO", ROOT / "build" / "zoo"))


def cfg_file(name: str) -> Path:
    return data_folder() / "darknet" / "cfg" / f"{name}.cfg"


def onnx_file(name: str) -> Path:
    """A trained model of the data folder, or else any network that `networks.build` knows, for any batch size."""
    trained = data_folder() / "onnx" / f"{name}.onnx"
    return trained if trained.exists() else _seeded(name, ".onnx")


def weights_file(name: str) -> Path:
    """The weights for `cfg_file(name)` that equal those in `onnx_file(name)`."""
    return _seeded(name, ".weights")


def _seeded(name: str, suffix: str) -> Path:
    path = cache_folder() / f"{name}{suffix}"
    if not path.exists():
        from . import networks

        networks.export(name, cache_folder())
    return path
