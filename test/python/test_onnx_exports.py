"""The slow suite, which runs when $CONVLITE_SLOW is set: exports each family of networks, and checks it."""

import os

import pytest
from bench import zoo
from onnx_models import Target, random

if not os.environ.get("CONVLITE_SLOW"):
    pytest.skip("takes minutes: set CONVLITE_SLOW=1 to run it", allow_module_level=True)

# Both sides round in float32, and these magnify that: the R-CNNs sample at their first stage's boxes, and ResNeSt's
# seeded batch norms divide by the tiny variance of a pooled value.
LOOSER_TOLERANCES = {"maskrcnn_resnet50_fpn": 2e-4, "keypointrcnn_resnet50_fpn": 2e-4, "resnest14d": 1e-4}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("export", zoo.EXPORTS)
def test_exported_network(export, device):
    try:
        path = zoo.onnx_file(export)
    except ModuleNotFoundError as error:
        pytest.skip(f"needs {error.name}")
    name = path.parent.name
    x = random(1, 3, 224, 224, low=0)
    target = Target(device, "fp32", LOOSER_TOLERANCES.get(name))
    # Mirrored, this picture puts one of Keypoint R-CNN's boxes on a tie, which ONNX Runtime too decides either way.
    pictures = [x] if name.startswith("keypoint") else [x, x[..., ::-1].copy()]
    target.assert_agrees(path, *({"x": picture} for picture in pictures))
