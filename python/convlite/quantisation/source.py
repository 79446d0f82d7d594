"""Any model as ONNX's message."""

import math
import os
from pathlib import Path

import onnx
from onnx import external_data_helper

from .. import _native
from ..files import weights_file
from ..hub.configs import config_files
from ..inspection import describe
from ..model import Model


def read_source(model: Model, weights: str | os.PathLike[str] | None) -> tuple[onnx.ModelProto, list[Path]]:
    """Also gives every file that the model is made of."""
    path = model.path
    assert path is not None
    files = [path, *config_files(path)]
    if describe(path, weights).format != "onnx":
        files.append(weights_file(path, weights))
        return onnx.load_from_string(_native.to_onnx(model.handle).tobytes()), files
    message = onnx.load_from_string(path.read_bytes())
    # The onnx package refuses the links of which Hugging Face's cache is made. The model's reader has checked them.
    for tensor in filter(external_data_helper.uses_external_data, external_data_helper._get_all_tensors(message)):
        place = external_data_helper.ExternalDataInfo(tensor)
        files.append(path.parent / place.location)
        with files[-1].open("rb") as file:
            file.seek(place.offset or 0)
            tensor.raw_data = file.read(place.length or _byte_size(tensor))
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return message, files


def _byte_size(tensor: onnx.TensorProto) -> int:
    return math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
