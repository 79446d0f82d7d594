"""The benchmark networks' files. Those with seeded weights are made on first need, which takes PyTorch."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

CLASSIFIERS = (
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "efficientnet_v2_s", "googlenet", "inception_v3"),
    *("maxvit_t", "mnasnet0_5", "mobilenet_v2", "mobilenet_v3_small", "regnet_y_400mf", "resnet18", "resnext50_32x4d"),
    *("shufflenet_v2_x0_5", "squeezenet1_1", "swin_t", "swin_v2_t", "vgg11_bn", "vit_b_32", "wide_resnet50_2"),
)
SEGMENTERS = ("deeplabv3_mobilenet_v3_large", "fcn_resnet50", "lraspp_mobilenet_v3_large")
DETECTORS = (
    *("fasterrcnn_mobilenet_v3_large_320_fpn", "fcos_resnet50_fpn", "keypointrcnn_resnet50_fpn"),
    *("maskrcnn_resnet50_fpn", "retinanet_resnet50_fpn", "ssd300_vgg16", "ssdlite320_mobilenet_v3_large"),
)
TIMM = (
    *("convnextv2_atto", "edgenext_xx_small", "efficientvit_b0", "ghostnetv2_100", "levit_128s"),
    *("mobilenetv4_conv_small", "mobilevit_xxs", "poolformer_s12", "resnest14d", "tf_efficientnet_lite0"),
)
YOLOS = ("yolov8n", "yolo11n")
DYNAMO = ("mobilenet_v3_small", "swin_t", "lraspp_mobilenet_v3_large", "mobilevit_xxs", "yolo11n")
OTHERS = ("detr", "unet", "crnn")
# As "EXPORTER/NAME", for the two exporters of PyTorch.
EXPORTS = (
    *(f"torchscript/{name}" for name in (*CLASSIFIERS, *SEGMENTERS, *DETECTORS, *TIMM, *YOLOS, *OTHERS)),
    *(f"dynamo/{name}" for name in (*DYNAMO, *OTHERS)),
)
# ONNX Runtime is too far from float64 on these to check by: their second stages sample at their first stages' boxes.
HELD_TO_FLOAT64 = ("torchscript/keypointrcnn_resnet50_fpn", "torchscript/maskrcnn_resnet50_fpn")


def data_folder() -> Path:
    """Trained models and Darknet cfgs, which are not part of the repository."""
    return Path(os.environ.get("CONVLITE_DATA", ROOT.parent / "shared" / "data"))


def cache_folder() -> Path:
    return Path(os.environ.get("CONVLITE_ZOO", ROOT / "build" / "zoo"))


def cfg_file(name: str) -> Path:
    return data_folder() / "darknet" / "cfg" / f"{name}.cfg"


def input_shape(path: Path) -> list[int]:
    """Of a file's first input, with 1 for each open size."""
    import convlite

    return [size or 1 for size in convlite.describe(path).inputs[0].shape or ()]


def onnx_file(name: str) -> Path:
    """One of `EXPORTS`, a trained model of the data folder, or else any network that `networks.build` knows."""
    if name in EXPORTS:
        return _exported(name)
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


def _exported(name: str) -> Path:
    folder = cache_folder() / name
    if not folder.exists():
        from . import exports

        exports.export(folder.name, folder.parent.name, folder)
    return folder / "model.onnx"
