"""The slow suite, which runs when $CONVLITE_SLOW is set: exports each family of networks, and checks it."""

import os

import pytest
from onnx_models import Target, random

if not os.environ.get("CONVLITE_SLOW"):
    pytest.skip("takes minutes: set CONVLITE_SLOW=1 to run it", allow_module_level=True)
pytest.importorskip("torchvision", reason="needs PyTorch and torchvision")

from exported_networks import BUILDERS, DYNAMO, exported

# Both sides round in float32 here, and a detector's second stage magnifies the errors in its first stage's boxes.
TWO_STAGE_TOLERANCE = 2e-4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "exporter"), [*((name, "torchscript") for name in BUILDERS), *((name, "dynamo") for name in DYNAMO)]
)
def test_exported_network(name, exporter, device, zoo_cache):
    if exporter == "dynamo":
        pytest.importorskip("onnxscript", reason="needs onnxscript")
    x = random(1, 3, 224, 224, low=0)
    target = Target(device, "fp32", TWO_STAGE_TOLERANCE if "rcnn" in name else None)
    target.assert_agrees(exported(name, exporter, zoo_cache), {"x": x}, {"x": x[..., ::-1].copy()})
