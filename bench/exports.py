"""Networks of many families, with seeded weights, as PyTorch's two exporters write them."""

import importlib
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
import torchvision
from numpy.typing import NDArray
from torch import Tensor, nn

from . import zoo
from .networks import settle
from .results import Arrays


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (3, 16, 32, 64)) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")
            return nn.Sequential(convolution, nn.InstanceNorm2d(outputs, affine=True), nn.PReLU(outputs))

        self.down = nn.ModuleList(map(block, widths, widths[1:]))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2:0:-1])
        self.merge = nn.ModuleList(block(2 * width, width) for width in widths[-2:0:-1])

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(x := block(nn.functional.max_pool2d(x, 2) if skips else x))
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = merge(torch.cat([up(x), skip], 1))
        return x


class Crnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d((4, 2))),
        )
        self.memory = nn.LSTM(64, 48, num_layers=2, bidirectional=True)
        self.letters = nn.Linear(96, 37)

    def forward(self, x: Tensor) -> Tensor:
        return self.letters(self.memory(self.features(x).mean(2).permute(2, 0, 1))[0]).log_softmax(2)


class Picked(nn.Module):
    """Makes a tuple of tensors of what a network returns."""

    def __init__(self, network: nn.Module, pick: Callable[[Any], Iterable[Tensor]]) -> None:
        super().__init__()
        self.network, self.pick = network, pick

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.pick(self.network(x)))


def classifier(name: str) -> nn.Module:
    options = {"aux_logits": False, "init_weights": False} if name in ("googlenet", "inception_v3") else {}
    network = torchvision.models.get_model(name, **options)
    settle(network, 224)
    return network


def segmenter(name: str) -> nn.Module:
    network = Picked(torchvision.models.get_model(name, weights_backbone=None), dict.values)
    settle(network, 224)
    return network


def detector(name: str) -> nn.Module:
    sizes = {} if name.startswith("ssd") else {"min_size": 256, "max_size": 320}
    limits: dict[str, int] = {"box_score_thresh": 0, "box_detections_per_img": 10, "rpn_post_nms_top_n_test": 50}
    limits = limits if "rcnn" in name else {"score_thresh": 0, "detections_per_img": 10}
    network = torchvision.models.get_model(name, weights_backbone=None, num_classes=3, **sizes, **limits)
    settle(network.backbone, 300)
    return Picked(network, lambda found: found[0].values())


def from_timm(name: str) -> nn.Module:
    network = importlib.import_module("timm").create_model(name)
    settle(network, 224)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            # A pooled value hardly varies between random pictures, and to divide by that would magnify all rounding.
            module.running_var.clamp_(min=1e-2)
    return network


def yolo(name: str) -> nn.Module:
    tasks = importlib.import_module("ultralytics.nn.tasks")
    network = tasks.DetectionModel(f"{name}.yaml", verbose=False)
    settle(network, 224)
    return Picked(network, lambda outputs: outputs[:1])


def detr(_: str) -> nn.Module:
    transformers = importlib.import_module("transformers")
    backbone = transformers.ResNetConfig(depths=[1, 1, 1, 1], out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, encoder_layers=2, decoder_layers=2)
    return Picked(transformers.DetrForObjectDetection(config), lambda found: (found.logits, found.pred_boxes))


BUILDERS: dict[str, Callable[[str], nn.Module]] = {
    **dict.fromkeys(zoo.CLASSIFIERS, classifier),
    **dict.fromkeys(zoo.SEGMENTERS, segmenter),
    **dict.fromkeys(zoo.DETECTORS, detector),
    **dict.fromkeys(zoo.TIMM, from_timm),
    **dict.fromkeys(zoo.YOLOS, yolo),
    "detr": detr,
    "unet": lambda _: UNet(),
    "crnn": lambda _: Crnn(),
}


def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    return BUILDERS[name](name).eval()


def outputs_in_float64(name: str, x: NDArray[Any]) -> Arrays:
    """For a network that gives a tuple. The results are rounded to float32."""
    with torch.no_grad():
        outputs = build(name).double()(torch.from_numpy(x).double())
    return [(y.float() if y.is_floating_point() else y).numpy() for y in outputs]


def export(name: str, exporter: str, folder: Path) -> None:
    """Makes `folder`, with model.onnx for one picture of 224×224. It is never seen half written."""
    torch.backends.mha.set_fastpath_enabled(False)  # The fused attention call has no ONNX form.
    network = build(name)
    options = {"dynamo": True, "verbose": False} if exporter == "dynamo" else {"dynamo": False, "opset_version": 16}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging, torch.no_grad():
        made = Path(staging, name)
        made.mkdir()
        torch.onnx.export(network, (torch.rand(1, 3, 224, 224),), made / "model.onnx", input_names=["x"], **options)
        made.rename(folder)
