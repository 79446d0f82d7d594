"""The vision settings that a Hugging Face model's config.json and preprocessor_config.json state."""

import json
from pathlib import Path
from typing import Any

from ..errors import InvalidModelError

CONFIG = "config.json"
PREPROCESSOR_CONFIG = "preprocessor_config.json"

_BILINEAR, _BICUBIC = 2, 3  # Pillow's numbers.
# These score each query with a softmax that ends in a class for no object. Deformable DETR and RT-DETR do not.
_DETR_TYPES = frozenset({"detr", "table-transformer", "yolos"})
_CONVNEXT_WARPS_FROM = 384


def read_config(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise InvalidModelError(f'cannot read "{path}": {error}') from error


def _sides(size: int | dict[str, int]) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    return (size["height"], size["width"]) if "height" in size else _sides(size["shortest_edge"])


def _geometry(processor: dict[str, Any]) -> dict[str, object]:
    size = _sides(processor["size"])
    if processor.get("do_center_crop") and "crop_size" in processor:
        crop = _sides(processor["crop_size"])
        return {"fit": "crop", "size": crop, "crop": crop[0] / size[0]}
    if "crop_pct" in processor and size[0] < _CONVNEXT_WARPS_FROM:
        return {"fit": "crop", "size": size, "crop": processor["crop_pct"]}
    return {"fit": "stretch", "size": size}


def _preprocessing(processor: dict[str, Any]) -> dict[str, object]:
    settings = _geometry(processor) if "size" in processor else {}
    settings["order"] = "bgr" if processor.get("do_flip_channel_order") else "rgb"
    resample = processor.get("resample", _BILINEAR)
    settings["sampling"] = "bicubic" if resample == _BICUBIC else "antialiased"
    unit = 1 / processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    if not processor.get("do_normalize", True):
        settings |= {"mean": 0, "std": unit}
    elif "image_mean" in processor and "image_std" in processor:
        settings |= {key: [unit * value for value in processor[f"image_{key}"]] for key in ("mean", "std")}
    return settings


def config_files(model_file: Path) -> tuple[Path, Path]:
    """Where the two would be: beside the model's file, or beside the "onnx" folder that holds it."""
    folder = model_file.parent.parent if model_file.parent.name == "onnx" else model_file.parent
    return folder / CONFIG, folder / PREPROCESSOR_CONFIG


def stated_settings(model_file: Path) -> dict[str, object]:
    config_file, processor_file = config_files(model_file)
    processor = read_config(processor_file)
    if not processor:
        return {}
    config = read_config(config_file)
    try:
        settings = _preprocessing(processor)
        if labels := config.get("id2label"):
            settings["names"] = [labels.get(str(i), str(i)) for i in range(max(map(int, labels)) + 1)]
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InvalidModelError(f'cannot understand the configs in "{config_file.parent}": {error!r}') from error
    if config.get("model_type") in _DETR_TYPES:
        settings["head"] = "detr"
    return settings
