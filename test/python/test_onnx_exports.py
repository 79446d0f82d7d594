"""The slow suite, which runs when $CONVLITE_SLOW is set: exports each family of networks, and checks it."""

import os

import pytest
from bench import zoo
from onnx_models import Target, random

if not os.environ.get("CONVLITE_SLOW"):
    pytest.skip("takes minutes: set CONVLITE_SLOW=1 to run it", allow_module_level=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("export", zoo.EXPORTS)
def test_exported_network(export, device):
    try:
        path = zoo.onnx_file(export)
    except ModuleNotFoundError as error:
        pytest.skip(f"needs {error.name}")
    x = random(1, 3, 224, 224, low=0)
    pictures = [x, x[..., ::-1].copy()]
    target = Target(device, "fp32")
    if export in zoo.HELD_TO_FLOAT64:
        exports = pytest.importorskip("bench.exports", reason="needs PyTorch and torchvision")
        model = target.load(path)
        for picture in pictures:
            target.assert_close(model.run(picture), exports.outputs_in_float64(path.parent.name, picture))
    else:
        target.assert_agrees(path, *({"x": picture} for picture in pictures))
