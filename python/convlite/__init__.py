"""Runs trained vision networks on the CPU and on NVIDIA GPUs."""

from . import ops
from ._native import Tensor
from ._native import version as __version__
from .context import Batch, Context, Intermediate, Timing
from .custom import TensorType, register_operator, unregister_operator
from .errors import (
    DeviceError,
    Error,
    FileError,
    InternalError,
    InvalidArgumentError,
    InvalidModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from .graph import Graph, Value
from .inspection import Comparison, Description, compare, describe, operators
from .model import Model, load
from .options import Allocator, Device, devices
from .ports import Port
from .quantisation import Quantisation, quantize
from .tasks import Classifier, Detection, Detector, Prediction, Preprocessor, Segmenter, presets

__all__ = [
    "Allocator",
    "Batch",
    "Classifier",
    "Comparison",
    "Context",
    "Description",
    "Detection",
    "Detector",
    "Device",
    "DeviceError",
    "Error",
    "FileError",
    "Graph",
    "Intermediate",
    "InternalError",
    "InvalidArgumentError",
    "InvalidModelError",
    "Model",
    "OutOfMemoryError",
    "Port",
    "Prediction",
    "Preprocessor",
    "Quantisation",
    "Segmenter",
    "Tensor",
    "TensorType",
    "Timing",
    "UnsupportedError",
    "Value",
    "__version__",
    "compare",
    "describe",
    "devices",
    "load",
    "operators",
    "ops",
    "presets",
    "quantize",
    "register_operator",
    "unregister_operator",
]
