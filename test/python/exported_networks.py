"""Networks of many families, with seeded weights, as PyTorch's two exporters write them."""

import tempfile
from pathlib import Path

import pytest
import torch
import torchvision
from bench.networks import settle
from torch import nn

CLASSIFIERS = """alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet inception_v3 maxvit_t
    mnasnet0_5 mobilenet_v2 mobilenet_v3_small regnet_y_400mf resnet18 resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1
    swin_t swin_v2_t vgg11_bn vit_b_32 wide_resnet50_2"""
SEGMENTERS = "deeplabv3_mobilenet_v3_large fcn_resnet50 lraspp_mobilenet_v3_large"
DETECTORS = """fasterrcnn_mobilenet_v3_large_320_fpn fcos_resnet50_fpn keypointrcnn_resnet50_fpn maskrcnn_resnet50_fpn
    retinanet_resnet50_fpn ssd300_vgg16 ssdlite320_mobilenet_v3_large"""
TIMM = """convnextv2_atto edgenext_xx_small efficientvit_b0 ghostnetv2_100 levit_128s
    mobilenetv4_conv_small mobilevit_xxs poolformer_s12 resnest14d tf_efficientnet_lite0"""


class UNet(nn.Module):
    def __init__(self, widths=(3, 16, 32, 64)):
        super().__init__()

        def block(inputs, outputs):
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect")
            return nn.Sequential(convolution, nn.InstanceNorm2d(outputs, affine=True), nn.PReLU(outputs))

        self.down = nn.ModuleList(map(block, widths, widths[1:]))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2:0:-1])
        self.merge = nn.ModuleList(block(2 * width, width) for width in widths[-2:0:-1])

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(x := block(nn.functional.max_pool2d(x, 2) if skips else x))
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = merge(torch.cat([up(x), skip], 1))
        return x


class Crnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d((4, 2))),
        )
        self.memory = nn.LSTM(64, 48, num_layers=2, bidirectional=True)
        self.letters = nn.Linear(96, 37)

    def forward(self, x):
        return self.letters(self.memory(self.features(x).mean(2).permute(2, 0, 1))[0]).log_softmax(2)


class Picked(nn.Module):
    """Makes a tuple of tensors of what a network returns."""

    def __init__(self, network, pick):
        super().__init__()
        self.network, self.pick = network, pick

    def forward(self, x):
        return tuple(self.pick(self.network(x)))


def classifier(name):
    options = {"aux_logits": False, "init_weights": False} if name in ("googlenet", "inception_v3") else {}
    network = torchvision.models.get_model(name, **options)
    settle(network, 224)
    return network


def segmenter(name):
    network = Picked(torchvision.models.get_model(name, weights_backbone=None), dict.values)
    settle(network, 224)
    return network


def detector(name):
    sizes = {} if name.startswith("ssd") else {"min_size": 256, "max_size": 320}
    limits = {"box_score_thresh": 0, "box_detections_per_img": 10, "rpn_post_nms_top_n_test": 50}
    limits = limits if "rcnn" in name else {"score_thresh": 0, "detections_per_img": 10}
    network = torchvision.models.get_model(name, weights_backbone=None, num_classes=3, **sizes, **limits)
    settle(network.backbone, 300)
    return Picked(network, lambda found: found[0].values())


def from_timm(name):
    network = pytest.importorskip("timm", reason="needs timm").create_model(name)
    settle(network, 224)
    return network


def yolo(name):
    tasks = pytest.importorskip("ultralytics.nn.tasks", reason="needs ultralytics")
    network = tasks.DetectionModel(f"{name}.yaml", verbose=False)
    settle(network, 224)
    return Picked(network, lambda outputs: outputs[:1])


def detr(_):
    transformers = pytest.importorskip("transformers", reason="needs transformers")
    backbone = transformers.ResNetConfig(depths=[1, 1, 1, 1], out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, encoder_layers=2, decoder_layers=2)
    return Picked(transformers.DetrForObjectDetection(config), lambda found: (found.logits, found.pred_boxes))


BUILDERS = {
    **dict.fromkeys(CLASSIFIERS.split(), classifier),
    **dict.fromkeys(SEGMENTERS.split(), segmenter),
    **dict.fromkeys(DETECTORS.split(), detector),
    **dict.fromkeys(TIMM.split(), from_timm),
    **dict.fromkeys(["yolov8n", "yolo11n"], yolo),
    "detr": detr,
    "unet": lambda _: UNet(),
    "crnn": lambda _: Crnn(),
}
DYNAMO = [
    "mobilenet_v3_small",
    "swin_t",
    "lraspp_mobilenet_v3_large",
    "mobilevit_xxs",
    "yolo11n",
    "detr",
    "unet",
    "crnn",
]


def exported(name, exporter, cache):
    """The file for one picture of 224×224, which is made on first need."""
    folder = cache / exporter / name
    if not folder.exists():
        torch.manual_seed(0)
        torch.backends.mha.set_fastpath_enabled(False)  # The fused attention call has no ONNX form.
        network = BUILDERS[name](name).eval()
        options = {"dynamo": True, "verbose": False} if exporter == "dynamo" else {"dynamo": False, "opset_version": 16}
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as staging, torch.no_grad():
            made = Path(staging, name)
            made.mkdir()
            torch.onnx.export(network, (torch.rand(1, 3, 224, 224),), made / "model.onnx", input_names=["x"], **options)
            made.rename(folder)
    return folder / "model.onnx"
