"""PyTorch's fastest ways to run a network on the GPU.

Both use channels-last tensors, folded batch norm and cuDNN's algorithm search. fp32 is full precision: TF32 is off.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
import torch.fx
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from .networks import ModulatedDeformConv


class FusedConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        c = self.conv
        if residual is None:
            return torch.cudnn_convolution_relu(x, c.weight, c.bias, c.stride, c.padding, c.dilation, c.groups)
        return torch.cudnn_convolution_add_relu(
            x, c.weight, residual, 1, c.bias, c.stride, c.padding, c.dilation, c.groups
        )


class Tracer(torch.fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, ModulatedDeformConv) or super().is_leaf_module(module, name)


def fuse_for_cudnn(net: nn.Module) -> nn.Module:
    traced = fuse(torch.fx.GraphModule(net, Tracer().trace(net)), no_trace=True)
    modules = dict(traced.named_modules())

    def is_a(node: object, kind: type) -> bool:
        return (
            isinstance(node, torch.fx.Node) and node.op == "call_module" and isinstance(modules.get(node.target), kind)
        )

    for relu in [n for n in traced.graph.nodes if is_a(n, nn.ReLU)]:
        source = relu.args[0]
        residual: tuple[object, ...] = ()
        if source.op == "call_function" and "add" in source.name:
            source, residual = source.args[0], (source.args[1],)
        if is_a(source, nn.Conv2d) and len(source.users) == 1:
            traced.add_submodule(f"fused_{relu.name}", FusedConv(modules[source.target]))
            relu.target, relu.args = f"fused_{relu.name}", (source.args[0], *residual)
    traced.graph.eliminate_dead_code()
    traced.recompile()
    return traced


def open_peer(peer: str, net: nn.Module, dtype: torch.dtype) -> Callable[[Tensor], Any]:
    """Either cuDNN's fused convolution, bias, add and ReLU, or torch.compile with frozen weights."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.benchmark_limit = 0
    torch.backends.cudnn.allow_tf32 = False
    net = copy.deepcopy(net)
    if peer == "cudnn":
        net = fuse_for_cudnn(net)
    net = net.to("cuda", dtype, memory_format=torch.channels_last)
    if peer == "cudnn":
        return net
    torch.compiler.reset()
    return torch.compile(net, dynamic=False, options={"freezing": True})
