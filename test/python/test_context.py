"""Contexts, and the callbacks of a model's options."""

import ctypes
import gc
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convlite
from convlite import Batch, Context, Tensor


def build(device, scale=2.0, **options):
    """Three layers with temporaries between them, which give the softmax of `scale` times a row's running sum."""
    graph = convlite.Graph()
    x = graph.input("x", (None, 64))
    sums = graph.add("CumSum", x, np.int64(1), name="sums")
    scaled = graph.add("MatMul", sums, np.eye(64, dtype=np.float32) * np.float32(scale), name="scaled")
    graph.output("y", graph.add("Softmax", scaled, name="softmax"))
    return graph.build(device=device, **options)


def rows(count, seed=0):
    return np.random.default_rng(seed).uniform(-0.1, 0.1, (count, 64)).astype(np.float32)


def assert_right(output, x, scale=2.0):
    powers = np.exp(scale * np.cumsum(x, 1, np.float64))
    np.testing.assert_allclose(output, powers / powers.sum(1, keepdims=True), rtol=1e-4)


class CountingAllocator:
    def __init__(self, device):
        self.device = device
        self.live = {}
        self.calls = 0

    def allocate(self, size, alignment):
        block = Tensor.empty((size,), "uint8", device=self.device)
        assert block.address % alignment == 0
        self.live[block.address] = block
        self.calls += 1
        return block.address

    def deallocate(self, address, size):
        assert self.live.pop(address).shape == (size,)

    def bytes(self):
        return sum(block.shape[0] for block in self.live.values())


@pytest.fixture(scope="module")
def model(device):
    return build(device)


@pytest.fixture
def gate():
    """A CPU model that passes its input on once `gate.set()` is called, and fails on a negative one."""
    opened = threading.Event()

    def hold(x):
        assert opened.wait(30)
        if x[0] < 0:
            raise ArithmeticError("negative")
        return x

    convlite.register_operator("Gate", lambda x: x, cpu=hold)
    graph = convlite.Graph()
    graph.output("y", graph.add("Gate", graph.input("x", (1,))))
    convlite.unregister_operator("Gate")
    opened.model = graph.build(device="cpu")
    return opened


def test_bound_buffers_serve_every_run(model, device):
    x, y = Tensor.empty((3, 64), device=device), Tensor.empty((3, 64), device=device)
    context = Context(model)
    context.bind({"x": x}, out=y)
    for seed in range(3):
        x.copy_from(rows(3, seed))
        assert context.run() == [y]
        assert_right(y, rows(3, seed))


def test_a_batch_is_gathered_for_each_run(model, device):
    x = rows(6)
    parts = [Tensor(x[:1]).to(device), Tensor(x[1:4]).to(device), Tensor(x[:3:-1]).to(device)[::-1]]
    context = Context(model)
    context.bind(Batch(parts))
    assert_right(context.run()[0], x)
    parts[0].fill(0)
    x[0] = 0
    assert_right(context.run()[0], x)
    assert_right(context.run(Batch([x[:2], x[2:]]))[0], x)
    with pytest.raises(convlite.InvalidArgumentError, match="cannot join"):
        context.run(Batch([x, x[:, :3]]))


def test_misuse_is_named(model):
    context = Context(model)
    with pytest.raises(convlite.InvalidArgumentError, match='input "x" is not bound'):
        context.run()
    x = rows(2)
    with pytest.raises(convlite.InvalidArgumentError, match="there is no input 1"):
        context.run_async([x, x])
    with pytest.raises(convlite.InvalidArgumentError, match='output "y" overlaps'):
        context.run(x, out=x)
    assert_right(context.run(x)[0], x)


def test_contexts_run_side_by_side(model):
    futures = [Context(model).run_async(rows(2, seed)) for seed in range(4)]
    for seed, future in enumerate(futures):
        assert_right(future.result(30)[0], rows(2, seed))


def test_a_context_is_busy_until_its_run_is_over(gate):
    context = Context(gate.model)
    x = np.ones(1, np.float32)
    future = context.run_async(x)
    seen = []
    future.add_done_callback(lambda done: seen.append(context.run(done.result()[0] + 1)[0].tolist()))
    assert not future.done()
    with pytest.raises(convlite.InvalidArgumentError, match="busy"):
        context.run(x)
    gate.set()
    context.wait()
    assert seen == [[2]]


def test_a_failure_travels_with_the_future(gate):
    gate.set()
    context = Context(gate.model)
    with pytest.raises(convlite.Error, match="Gate: ArithmeticError: negative"):
        context.run_async(np.array([-1], np.float32)).result(30)
    assert context.run_async(np.array([3], np.float32)).result(30)[0].tolist() == [3]


def test_the_interpreter_waits_for_a_run_before_it_exits():
    script = """if True:
        import time, convlite, numpy as np
        convlite.register_operator("Slow", lambda x: x, cpu=lambda x: time.sleep(0.2) or x)
        graph = convlite.Graph()
        graph.output("y", graph.add("Slow", graph.input("x", (1,))))
        future = convlite.Context(graph.build("cpu")).run_async(np.ones(1, np.float32))
        future.add_done_callback(lambda done: print(done.result()[0]))
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, "[1.]\n", "")


def test_models_take_turns_in_one_arena(device):
    allocator = CountingAllocator(device)
    models = {scale: build(device, scale, allocator=allocator) for scale in (2.0, 3.0)}
    first = Context(models[2.0])
    contexts = {2.0: first, 3.0: Context(models[3.0], share_arena=first)}
    x = rows(4096)

    def growth(context):
        before = allocator.bytes()
        context.run(x, out=np.empty_like(x))
        return allocator.bytes() - before

    assert growth(contexts[2.0]) - growth(contexts[3.0]) >= x.nbytes

    def check(scale):
        for _ in range(20):
            assert_right(contexts[scale].run(x[:256])[0], x[:256], scale)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, contexts))


def test_the_allocator_serves_a_model_once_and_gets_everything_back(device):
    allocator = CountingAllocator(device)
    model = build(device, allocator=allocator)
    x = rows(2)
    model.run(x)
    calls = allocator.calls
    (output,) = model.run(x)
    assert allocator.calls == calls > 0
    del model
    gc.collect()
    assert_right(output, x)
    del output
    assert allocator.live == {}


def test_a_failing_allocator_is_an_error():
    class Broken(CountingAllocator):
        def allocate(self, size, alignment):
            raise MemoryError("budget spent")

    class Misaligned:
        memory = ctypes.create_string_buffer(2)

        def allocate(self, size, alignment):
            return ctypes.addressof(self.memory) | 1

        def deallocate(self, address, size):
            pass

    with pytest.raises(convlite.OutOfMemoryError, match="budget spent"):
        build("cpu", allocator=Broken("cpu")).run(rows(1))
    with pytest.raises(convlite.InvalidArgumentError, match="not aligned to 256"):
        build("cpu", allocator=Misaligned()).run(rows(1))


def test_each_plan_is_logged_once(device, caplog):
    caplog.set_level(logging.DEBUG, "model")
    model = build(device, log=logging.getLogger("model").log)
    for count in (1, 5, 1):
        model.run(rows(count))
    plans = [record.message for record in caplog.records if record.levelno == logging.INFO]
    assert [message.split(" in ")[0] for message in plans] == ["planned (float32[1,64])", "planned (float32[5,64])"]
    assert any(record.message.startswith("softmax: ") for record in caplog.records)


def test_profile_times_each_step(model):
    timings = Context(model).profile(rows(512))
    assert {"sums", "scaled", "softmax"} <= {timing.layer for timing in timings}
    assert all(timing.kernel and timing.microseconds >= 0 for timing in timings)
    assert sum(timing.microseconds for timing in timings) > 0


def test_dump_gives_each_intermediate(model):
    x = rows(3)
    dumped = {step.layer: step.output for step in Context(model).dump(x)}
    np.testing.assert_allclose(dumped["sums"].reshape(x.shape), x.cumsum(1), atol=1e-6)
    np.testing.assert_allclose(np.sort(dumped["scaled"], None), np.sort(2 * x.cumsum(1), None), atol=1e-5)
    assert_right(dumped["softmax"].reshape(x.shape), x)


def test_a_context_queues_on_the_given_stream(cuda, torch):
    stream = torch.cuda.Stream()
    context = Context(build(cuda), stream=stream.cuda_stream)
    x, y = torch.zeros(3, 64, device=cuda), torch.zeros(3, 64, device=cuda)
    values = torch.tensor(rows(3), device=cuda)
    context.bind(x, out=y)
    context.run()
    torch.cuda._sleep(500_000_000)
    x.copy_(values)
    context.run()
    assert not stream.query()
    assert_right(y.cpu().numpy(), rows(3))
