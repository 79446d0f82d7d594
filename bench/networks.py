"""The benchmark networks as PyTorch modules with seeded weights.

Batch-norm statistics are fitted to random input, so activations have a trained network's scale.
"""

import struct
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from .zoo import cfg_file, data_folder

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "leaky": lambda: nn.LeakyReLU(0.1),
    "mish": nn.Mish,
    "swish": nn.SiLU,
    "logistic": nn.Sigmoid,
    "linear": nn.Identity,
}


class Darknet(nn.Module):
    """A YOLO cfg up to its raw heads: the outputs are the inputs of the [yolo] sections."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.sections: list[dict[str, str]] = []
        for raw in cfg_file(name).read_text().splitlines():
            line = raw.split("#")[0].replace(" ", "")
            if line.startswith("["):
                self.sections.append({"type": line.strip("[]")})
            elif line:
                key, value = line.split("=")
                self.sections[-1][key] = value
        del self.sections[0]
        self.convs = nn.ModuleDict()
        widths: list[int] = []
        for i, s in enumerate(self.sections):
            width = widths[-1] if widths else 3
            if s["type"] == "convolutional":
                size, filters, norm = int(s["size"]), int(s["filters"]), s.get("batch_normalize") == "1"
                pad = size // 2 if s.get("pad") == "1" else 0
                conv = nn.Conv2d(
                    width, filters, size, int(s["stride"]), pad, groups=int(s.get("groups", 1)), bias=not norm
                )
                self.convs[str(i)] = nn.Sequential(
                    conv, nn.BatchNorm2d(filters) if norm else nn.Identity(), ACTIVATIONS[s["activation"]]()
                )
                width = filters
            elif s["type"] == "route":
                width = sum(widths[int(j)] for j in s["layers"].split(",")) // int(s.get("groups", 1))
            widths.append(width)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        seen: list[Tensor] = []
        heads = []
        for i, s in enumerate(self.sections):
            if s["type"] == "convolutional":
                x = self.convs[str(i)](x)
            elif s["type"] == "route":
                parts = [seen[int(j)] for j in s["layers"].split(",")]
                if "groups" in s:
                    parts = [p.chunk(int(s["groups"]), 1)[int(s["group_id"])] for p in parts]
                x = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
            elif s["type"] == "shortcut":
                x = x + seen[int(s["from"])]
                if s["activation"] != "linear":
                    x = ACTIVATIONS[s["activation"]]()(x)
            elif s["type"] == "maxpool":
                x = F.max_pool2d(x, int(s["size"]), int(s["stride"]), (int(s["size"]) - 1) // 2)
            elif s["type"] == "upsample":
                x = F.interpolate(x, scale_factor=float(s["stride"]))
            elif s["type"] == "yolo":
                heads.append(x)
            else:
                raise ValueError(f"unknown section [{s['type']}]")
            seen.append(x)
        return tuple(heads)

    def weights_file(self) -> bytes:
        parts = [struct.pack("<iiiq", 0, 2, 5, 0)]
        for conv, norm, _ in self.convs.values():
            lead = (
                [conv.bias] if conv.bias is not None else [norm.bias, norm.weight, norm.running_mean, norm.running_var]
            )
            parts += [t.detach().numpy().tobytes() for t in [*lead, conv.weight]]
        return b"".join(parts)


class ModulatedDeformConv(nn.Module):
    """DCNv2: a plain convolution predicts the offsets and the mask."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.offset = nn.Conv2d(inputs, 18, 3, padding=1)
        self.mask = nn.Conv2d(inputs, 9, 3, padding=1)
        self.conv = torchvision.ops.DeformConv2d(inputs, outputs, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x, self.offset(x), self.mask(x).sigmoid())


class CenterNet(nn.Module):
    """ResNet-18, three DCNv2 and transposed-convolution stages, and the heat-map, size and offset heads."""

    def __init__(self) -> None:
        super().__init__()
        layers = list(torchvision.models.resnet18().children())[:-2]
        for inputs, outputs in [(512, 256), (256, 128), (128, 64)]:
            layers += [ModulatedDeformConv(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU()]
            layers += [nn.ConvTranspose2d(outputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
        self.body = nn.Sequential(*layers)
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, n, 1)) for n in (80, 2, 2)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = self.body(x)
        return tuple(head(x) for head in self.heads)


def settle(net: nn.Module, side: int) -> None:
    """Fits the batch norms to random pictures, so that activations have a trained network's scale."""
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            # A positive shift keeps most units in their linear range: a deep random network is chaotic otherwise.
            nn.init.uniform_(module.weight, 0.4, 0.8)
            nn.init.uniform_(module.bias, 0.5, 1.0)
        elif isinstance(module, nn.Linear) and not module.weight.any():
            nn.init.normal_(module.weight, std=0.02)  # a vision transformer's head starts as zeros
    with torch.no_grad():
        net.train()(torch.rand(2, 3, side, side))


def build(name: str) -> tuple[nn.Module, int]:
    """The network called `name` (centernet_dcn, a cfg's name or a torchvision classifier's) and its input side."""
    torch.manual_seed(0)
    net: nn.Module
    if name == "centernet_dcn":
        net, side = CenterNet(), 512
    elif cfg_file(name).exists():
        net, side = Darknet(name), 416
    elif name in torchvision.models.list_models():
        net, side = torchvision.models.get_model(name), 224
    else:
        raise FileNotFoundError(f"{name} is neither a torchvision model nor in {data_folder()} (set CONVLITE_DATA)")
    settle(net, side)
    return net.eval().requires_grad_(False), side


def _export_deform_conv(g: Any, x: Any, weight: Any, offset: Any, mask: Any, bias: Any, *numbers: Any) -> Any:
    sh, sw, ph, pw, dh, dw, groups, offset_groups = (int(n.node().t("value")) for n in numbers[:8])
    return g.op("DeformConv", x, weight, offset, bias, mask, strides_i=[sh, sw], pads_i=[ph, pw, ph, pw],
                dilations_i=[dh, dw], group_i=groups, offset_group_i=offset_groups)  # fmt: skip


def export(name: str, folder: Path) -> None:
    """Writes NAME.onnx and, for a Darknet network, NAME.weights. Neither is ever seen half written."""
    net, side = build(name)
    torch.backends.mha.set_fastpath_enabled(False)  # the fused attention call has no ONNX form
    torch.onnx.register_custom_op_symbolic("torchvision::deform_conv2d", _export_deform_conv, 19)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as staging:
        torch.onnx.export(net, (torch.rand(1, 3, side, side),), Path(staging, f"{name}.onnx"), input_names=["input"],
                          dynamic_axes={"input": {0: "batch"}}, opset_version=19, dynamo=False)  # fmt: skip
        if isinstance(net, Darknet):
            Path(staging, f"{name}.weights").write_bytes(net.weights_file())
        for path in Path(staging).iterdir():
            path.replace(folder / path.name)
