"""Models from Hugging Face, by name."""

import os
from pathlib import Path

from ..errors import Error, FileError, InvalidArgumentError, UnsupportedError
from .configs import CONFIG, PREPROCESSOR_CONFIG, read_config

PREFIX = "hf:"

_SAFETENSORS = "model.safetensors"
_USUAL_NAMES = ("model.onnx", "onnx/model.onnx")


def is_resnet(path: Path) -> bool:
    """Whether this is the weights file of a Transformers ResNet, whose network `hub.resnet` can assemble."""
    return path.suffix == ".safetensors" and read_config(path.with_name(CONFIG)).get("model_type") == "resnet"


def _list_files(repository: str) -> list[str]:
    import huggingface_hub

    try:
        return huggingface_hub.list_repo_files(repository)
    except Exception:
        # Without a network, what an earlier download left is still good.
        names = (*_USUAL_NAMES, _SAFETENSORS, CONFIG)
        cached = {name: huggingface_hub.try_to_load_from_cache(repository, name) for name in names}
        for name, path in cached.items():
            if isinstance(path, str):
                folder = Path(path).parents[name.count("/")]
                return [each.relative_to(folder).as_posix() for each in folder.rglob("*")]
        raise


def _download(repository: str, file: str) -> Path:
    import huggingface_hub

    return Path(huggingface_hub.hf_hub_download(repository, file))


def _choose(repository: str, files: list[str]) -> str:
    models = [file for file in files if file.endswith((".onnx", ".cfg"))]
    if usual := [file for file in _USUAL_NAMES if file in models]:
        return usual[0]
    if len(models) == 1:
        return models[0]
    if models:
        raise InvalidArgumentError(f"name one of its models, as in {PREFIX}{repository}/FILE: {', '.join(models)}")
    if {_SAFETENSORS, CONFIG} <= set(files) and is_resnet(_download(repository, CONFIG).with_name(_SAFETENSORS)):
        return _SAFETENSORS
    raise UnsupportedError(f"it has no ONNX file; make one with: optimum-cli export onnx --model {repository} FOLDER")


def _companions(model: str, files: list[str]) -> list[str]:
    """The configs, a cfg's weights, and an ONNX model's external data."""
    wanted = {CONFIG, PREPROCESSOR_CONFIG, f"{model.removesuffix('.cfg')}.weights"}
    return [file for file in files if file in wanted or file.startswith((f"{model}_data", f"{model}.data"))]


def fetch(name: str) -> Path:
    """Downloads "hf:OWNER/NAME[/FILE]" and the files that go with it into the cache, with a progress bar."""
    parts = name.removeprefix(PREFIX).split("/")
    if len(parts) < 2 or not all(parts):
        raise InvalidArgumentError(f'"{name}" is not of the form {PREFIX}OWNER/NAME or {PREFIX}OWNER/NAME/FILE')
    repository = "/".join(parts[:2])
    try:
        files = _list_files(repository)
        model = "/".join(parts[2:]) or _choose(repository, files)
        if model not in files:
            raise FileError(f"there is no such file; its files are {', '.join(files)}")
        for file in _companions(model, files):
            _download(repository, file)
        return _download(repository, model)
    except Error as error:
        raise type(error)(f"{name}: {error}") from None
    except Exception as error:  # The client raises its own, its HTTP library's and the system's.
        raise FileError(f"cannot download {name}: {error}") from error


def locate(source: str | os.PathLike[str]) -> Path:
    """A path as it is, or the file that a name is fetched to."""
    return fetch(source) if isinstance(source, str) and source.startswith(PREFIX) else Path(source)
