"""PyTorch modules on convlite's kernels."""

import math
from typing import Any

import torch

from . import ops
from .errors import InvalidArgumentError
from .ops.arguments import Sizes, integers, positive


class _LocallyConnected(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, window: dict[str, Any]) -> torch.Tensor:
        ctx.save_for_backward(x, weight)
        ctx.window = window
        height, width, channels = weight.shape[:3]
        y = x.new_empty((len(x), channels, height, width))
        ops.local2d(x.detach(), weight.detach(), out=y, **window)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor | None, None]:
        x, weight = (saved.detach() for saved in ctx.saved_tensors)
        dy = dy.detach()
        dx = dw = None
        if ctx.needs_input_grad[0]:
            dx = ops.local2d_grad_input(dy, weight, x.shape[2:], out=torch.empty_like(x), **ctx.window)
        if ctx.needs_input_grad[1]:
            dw = ops.local2d_grad_weight(x, dy, weight.shape[4:], out=torch.empty_like(weight), **ctx.window)
        return dx, dw, None


class LocallyConnected2d(torch.nn.Module):
    """As `torch.nn.Conv2d`, with filters and a bias for each output position, and so for inputs of one size.

    `weight` is [Ho, Wo, O, I/G, Kh, Kw], and `bias` is [O, Ho, Wo].
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        input_size: Sizes,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, positive("groups", groups, 1)[0]
        self.input_size = positive("input_size", input_size)
        self.kernel_size = positive("kernel_size", kernel_size)
        self.stride = positive("stride", stride)
        self.dilation = positive("dilation", dilation)
        self.padding = (integers("padding", padding, 2, 4) * 2)[:4]
        if in_channels % groups or out_channels % groups:
            raise InvalidArgumentError(f"groups is {groups}, but must divide {in_channels} and {out_channels} channels")
        self.output_size = self._positions(0), self._positions(1)

        def parameter(*shape: int) -> torch.nn.Parameter:
            return torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype))

        self.weight = parameter(*self.output_size, out_channels, in_channels // groups, *self.kernel_size)
        self.bias = parameter(out_channels, *self.output_size) if bias else None
        self.reset_parameters()

    def _positions(self, axis: int) -> int:
        room = self.input_size[axis] + sum(self.padding[axis::2]) - self.dilation[axis] * (self.kernel_size[axis] - 1)
        if room < 1:
            raise InvalidArgumentError(f"kernel_size {self.kernel_size} does not fit input_size {self.input_size}")
        return (room - 1) // self.stride[axis] + 1

    def reset_parameters(self) -> None:
        """Draws each position's parameters as `Conv2d` draws its own."""
        bound = 1 / math.sqrt(math.prod(self.weight.shape[3:]))
        for parameter in self.parameters():
            torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        expected = (self.in_channels, *self.input_size)
        if x.shape[1:] != expected:
            raise InvalidArgumentError(f"x has shape {tuple(x.shape)}, but must be a batch of {expected}")
        weight: torch.Tensor = self.weight
        if torch.is_autocast_enabled(x.device.type):
            x, weight = (each.to(torch.get_autocast_dtype(x.device.type)) for each in (x, weight))
        window = {"stride": self.stride, "padding": self.padding, "dilation": self.dilation, "groups": self.groups}
        y: torch.Tensor = _LocallyConnected.apply(x, weight, window)
        return y if self.bias is None else y + self.bias.to(y.dtype)

    def extra_repr(self) -> str:
        names = "input_size", "kernel_size", "stride", "padding", "dilation", "groups"
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"{self.in_channels}, {self.out_channels}, {settings}, bias={self.bias is not None}"
