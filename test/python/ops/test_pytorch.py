"""The kernels beside PyTorch: its answers, its streams and graphs, and a module that trains."""

import copy
import os

import pytest

import convlite
from convlite import ops

torch = pytest.importorskip("torch", reason="needs PyTorch")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(3)


def agree(actual, expected):
    torch.testing.assert_close(
        torch.from_dlpack(actual.detach() if torch.is_tensor(actual) else actual).double(),
        expected.double(),
        rtol=2e-5,
        atol=5e-5,
    )


@pytest.mark.parametrize("memory_format", ["contiguous_format", "channels_last"])
def test_signatures_and_answers(device, memory_format):
    def random(*shape):
        return torch.randn(shape, device=device).to(memory_format=getattr(torch, memory_format))

    x, w, dy = random(3, 8, 11, 10), random(6, 4, 3, 2), random(3, 6, 6, 5)
    window = 2, 1, (1, 2), 2
    agree(ops.conv2d(x, w, None, *window), F.conv2d(x.double(), w.double(), None, *window))
    agree(
        ops.conv2d_grad_input(dy, w, x.shape[2:], *window),
        torch.nn.grad.conv2d_input(x.shape, w.double(), dy.double(), *window),
    )
    agree(
        ops.conv2d_grad_weight(x, dy, w.shape[2:], *window),
        torch.nn.grad.conv2d_weight(x.double(), w.shape, dy.double(), *window),
    )
    agree(ops.max_pool2d(x, 3, 2, 1, 1, True), F.max_pool2d(x, 3, 2, 1, 1, True))
    agree(ops.resize(x, (7, 23), "bilinear"), F.interpolate(x.double(), (7, 23), mode="bilinear"))
    columns = F.unfold(x, (3, 2), 2, 1, (1, 2))
    agree(ops.im2col(x, (3, 2), 2, 1, (1, 2)), columns)
    agree(ops.col2im(columns, (11, 10), (3, 2), 2, 1, (1, 2)), F.fold(columns, (11, 10), (3, 2), 2, 1, (1, 2)))
    assert torch.equal(torch.from_dlpack(ops.cast(x, torch.bfloat16)), x.bfloat16())

    deform_conv2d = pytest.importorskip("torchvision", reason="needs torchvision").ops.deform_conv2d
    arguments = x, 2 * random(3, 24, 6, 5), w, torch.randn(6, device=device)
    mask = random(3, 12, 6, 5)
    agree(
        ops.deform_conv2d(*arguments, *window[:3], mask),
        deform_conv2d(*(each.double() for each in arguments), *window[:3], mask.double()),
    )


def unfolded(layer, x):
    """The layer, written with `unfold`."""
    taps = F.unfold(x, layer.kernel_size, layer.dilation, layer.padding[:2], layer.stride).unflatten(
        1, (layer.groups, -1)
    )
    banks = layer.weight.flatten(0, 1).flatten(2).unflatten(1, (layer.groups, -1))
    return torch.einsum("ngkm,mgok->ngom", taps, banks).reshape(len(x), -1, *layer.output_size) + layer.bias


def test_a_network_with_a_local_layer_trains(device):
    from convlite.torch import LocallyConnected2d

    local = LocallyConnected2d(4, 6, (8, 7), (3, 2), stride=2, padding=1, groups=2)
    net = torch.nn.Sequential(
        torch.nn.Linear(7, 7), local, torch.nn.Tanh(), torch.nn.Flatten(), torch.nn.Linear(96, 3)
    ).to(device)
    x, labels = torch.randn(24, 4, 8, 7, device=device), torch.arange(24, device=device) % 3
    oracle = copy.deepcopy(net).double()
    F.cross_entropy(oracle[2:](unfolded(oracle[1], oracle[0](x.double()))), labels).backward()
    F.cross_entropy(net(x), labels).backward()
    for ours, theirs in zip(net.parameters(), oracle.parameters(), strict=True):
        torch.testing.assert_close(ours.grad.double(), theirs.grad, rtol=1e-4, atol=1e-7)

    optimiser = torch.optim.SGD(net.parameters(), 0.5)
    for _ in range(60):
        optimiser.zero_grad()
        loss = F.cross_entropy(net(x), labels)
        loss.backward()
        optimiser.step()
    assert loss.item() < 0.05


def test_the_local_layer_follows_autocast_and_checks_its_input(device):
    from convlite.torch import LocallyConnected2d

    layer = LocallyConnected2d(2, 3, 5, 3, device=device)
    x = torch.randn(4, 2, 5, 5, device=device)
    with torch.autocast(device, torch.bfloat16):
        y = layer(x)
    y.sum().backward()
    assert (y.dtype, layer.weight.grad.dtype) == (torch.bfloat16, torch.float32)
    torch.testing.assert_close(y.float(), unfolded(layer, x), rtol=0, atol=0.03)
    with pytest.raises(convlite.InvalidArgumentError, match="x has shape"):
        layer(x[:, :, 1:])


def test_calls_stay_on_the_current_stream(cuda):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1000, device=cuda)
        ops.relu(x)
        torch.cuda._sleep(100_000_000)
        assert torch.from_dlpack(ops.relu(x.add_(2))).min().item() == 2


@pytest.mark.parametrize("warm", [False, True])
def test_a_captured_call_keeps_its_own_memory(cuda, warm):
    x, w = torch.zeros(2, 8 + warm, 9, 9, device=cuda), torch.randn(8, 8 + warm, 3, 3, device=cuda)
    out = torch.empty(2, 8, 18, 18, device=cuda)

    def chain():
        ops.upsample(ops.conv2d(x, w, padding=1), 2, out=out, alpha=3)

    if warm:
        chain()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        chain()
    for length in range(1, 300):  # These push the captured plans out of the cache.
        ops.add(torch.ones(length, device=cuda), 1)
    x.normal_()
    graph.replay()
    agree(out, 3 * F.interpolate(F.conv2d(x.double(), w.double(), padding=1), scale_factor=2))


HUGE = {
    "conv2d": lambda x: ops.conv2d(x, x[:8, :, :1, :1]),
    "conv2d_grad_input": lambda x: ops.conv2d_grad_input(x, x[:8, :, :1, :1], 32),
    "strided_grad_input": lambda x: ops.conv2d_grad_input(x[:, :, :16, :16], x[:8, :, :3, :3], 32, 2, 1),
    "deform_conv2d": lambda x: ops.deform_conv2d(x, x[:, :2], x[:8, :, :1, :1]),
    "local2d_grad_input": lambda x: ops.local2d_grad_input(x, x[:8].permute(2, 3, 0, 1)[..., None, None], 32),
    "local2d": lambda x: ops.local2d(x, x[:8].permute(2, 3, 0, 1)[..., None, None]),
    "deform_im2col": lambda x: torch.from_dlpack(ops.deform_im2col(x, x[:, :2], 1)).transpose(0, 1),
    "im2col": lambda x: ops.im2col(x, 2, stride=2),
    "col2im": lambda x: ops.col2im(x.flatten(2), 64, 2, stride=2),
    "relayout": lambda x: ops.relayout(x.view(torch.int8), "nchw", "nchw4"),
    "cast": lambda x: ops.cast(x.permute(0, 2, 3, 1), torch.float16),
    "mish": ops.mish,
    "max_pool2d": lambda x: ops.max_pool2d(x, 3, 1, 1),
    "resize": lambda x: ops.resize(x, 33, "bilinear"),
    "softmax": lambda x: ops.softmax(x, 1),
}
HUGE_SUMS = {
    "conv2d_grad_weight": lambda x: ops.conv2d_grad_weight(x, x, 1, alpha=0.01),
    "windowed_grad_weight": lambda x: ops.conv2d_grad_weight(x, x, 3, padding=1, alpha=0.01),
    "strided_grad_weight": lambda x: ops.conv2d_grad_weight(x, x[:, :, :16, :16], 3, 2, 1, alpha=0.01),
    "float32_grad_weight": lambda x: ops.conv2d_grad_weight(*[x.float()] * 2, 3, padding=1, alpha=0.01),
    "local2d_grad_weight": lambda x: ops.local2d_grad_weight(x, x, 1),
}


@pytest.mark.skipif("CONVLITE_SLOW" not in os.environ, reason="needs 60 GB; set CONVLITE_SLOW")
@pytest.mark.parametrize("name", [*HUGE, *HUGE_SUMS])
def test_more_than_two_billion_elements(device, name):
    x = torch.empty(
        2**18 + 8, 8, 32, 32, device=device, dtype=torch.float16 if device == "cuda" else torch.float32
    ).uniform_()
    ends = torch.cat([x[:8], x[-8:]])
    if name in HUGE:
        actual, expected = torch.from_dlpack(HUGE[name](x))[-8:], torch.from_dlpack(HUGE[name](ends))[-8:]
    else:
        x[8:-8] = 0
        actual, expected = (torch.from_dlpack(HUGE_SUMS[name](each)) for each in (x, ends))
    torch.testing.assert_close(
        actual, expected, rtol=0 if name == "relayout" else 3e-3, atol=0 if name == "relayout" else 1e-3
    )
