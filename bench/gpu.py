"""Times convlite and its peers on the GPU: device time a run, back to back, with the input resident."""

import copy
import functools
import statistics
from collections.abc import Callable, Sequence

import torch

import convlite

from . import int8, networks, zoo
from .gpu_peers import open_peer
from .results import Result, Row, WrongOutputError, checked_error

PEERS = ("cudnn", "compile")
ROWS = (
    *("resnet50:1", "resnet50:8", "resnet50:64", "resnet18:1", "resnet18:64", "mobilenet_v2:1", "mobilenet_v2:64"),
    *("efficientnet_b0:1", "yolov4:1", "yolov4:4", "yolov4:32", "yolov4-tiny:1", "yolov4-tiny:32"),
    *("centernet_dcn:1", "centernet_dcn:16", "resnet50:1:fp32", "resnet50:64:fp32", "yolov4:1:fp32"),
)
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16, "int8": torch.float16}
CALLS_A_SAMPLE = 10
CALLS_A_GRAPH = 3

Call = Callable[[], object]
_build = functools.lru_cache(maxsize=1)(networks.build)


def processor() -> str:
    return str(torch.cuda.get_device_name())


@torch.no_grad()
def measure(row: Row, peers: Sequence[str], rounds: int) -> list[Result]:
    """Median microseconds a run, after a check of the first and last picture. Beside int8 the peers run in fp16."""
    net, side = _build(row.network)
    x = torch.rand(row.batch, 3, side, side, device="cuda")
    if row.precision == "int8":
        model = convlite.load(int8.quantised_file(row.network), device="cuda")
    else:
        model = convlite.load(zoo.onnx_file(row.network), device="cuda", precision=row.precision)
    checked = sorted({0, row.batch - 1})
    outputs = [output[checked].cpu().numpy() for output in _repeated_outputs(model, x)]
    if row.precision == "int8":
        error = int8.checked_error(row.network, x[checked].cpu().numpy(), outputs)
    else:
        reference = copy.deepcopy(net).to("cuda", torch.float64)(x[checked].double())
        wanted = reference if isinstance(reference, tuple) else [reference]
        error = checked_error(row, outputs, [output.cpu().numpy() for output in wanted])

    # The peers get the input in their own type and layout. convlite converts it within its time.
    converted = x.to(DTYPES[row.precision], memory_format=torch.channels_last)
    timers: dict[str, Callable[[], float]] = {"convlite": functools.partial(_time_calls, lambda: model.run(x))}
    calls = {peer: functools.partial(open_peer(peer, net, DTYPES[row.precision]), converted) for peer in peers}
    deforms = any(isinstance(module, networks.ModulatedDeformConv) for module in net.modules())
    for peer, call in calls.items():
        _warm_up(call)
        timers[peer] = (
            functools.partial(_time_kernels, call) if deforms else functools.partial(_time_calls, _captured(call))
        )

    samples: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            samples[name].append(timer())
    medians = {name: statistics.median(times) for name, times in samples.items()}
    return [Result(str(row), medians.pop("convlite"), medians, error)]


def _repeated_outputs(model: convlite.Model, x: torch.Tensor) -> list[torch.Tensor]:
    first, *others = ([torch.from_dlpack(output) for output in model.run(x)] for _ in range(CALLS_A_SAMPLE))
    if not all(all(map(torch.equal, first, other)) for other in others):
        raise WrongOutputError("two runs of one input gave different bits")
    return first


def device_microseconds(call: Call, capturable: bool) -> float:
    """One short call's time among others, without the host's share."""
    _warm_up(call)
    if not capturable:
        return _time_kernels(call)

    def several() -> None:
        for _ in range(CALLS_A_GRAPH):
            call()

    return _time_calls(_captured(several)) / CALLS_A_GRAPH


def _warm_up(call: Call) -> None:
    """On a side stream, as the capture of a CUDA graph requires."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    torch.cuda.synchronize()


def _captured(call: Call) -> Call:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def _time_calls(call: Call) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    for _ in range(3):
        call()
    start.record()
    for _ in range(CALLS_A_SAMPLE):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / CALLS_A_SAMPLE


def _time_kernels(call: Call) -> float:
    """The kernels' times without the gaps, for torchvision's deformable convolution, which a CUDA graph can miss."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(CALLS_A_SAMPLE):
            call()
        torch.cuda.synchronize()
    events = [event for event in profile.events() if event.device_type.name == "CUDA"]
    return float(sum(event.device_time for event in events)) / CALLS_A_SAMPLE
