"""Loading and running models, and what each misuse says."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from onnx import parser

import convlite

A = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
B = np.array([1, 2, 3], np.float32)
EXPECTED = [(A - B).tolist(), np.maximum(A, 0).tolist()]


def onnx_bytes(body):
    return parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18, "acme": 1], metadata_props: ["author": "Zoë"]>
        pair (float[N, 3] a, float[3] b) => (float[N, 3] gap, float[N, 3] positive) {{ {body} }}
    """).SerializeToString()


PAIR = onnx_bytes("gap = Sub(a, b) positive = Relu(a)")


def lists(outputs):
    return [np.asarray(output).tolist() for output in outputs]


@pytest.fixture(scope="module")
def model(device):
    return convlite.load(PAIR, device=device)


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "modèle one.onnx"
    file.write_bytes(PAIR)
    return file


def test_describes_itself(model, device):
    assert model.device == {"cpu": "cpu", "cuda": "cuda:0"}[device]
    assert model.inputs == [("a", np.float32, (None, 3)), ("b", np.float32, (3,))]
    assert [port.name for port in model.outputs] == ["gap", "positive"]
    assert model.metadata["author"] == "Zoë"


def test_loads_from_each_kind_of_source(path):
    for source in (path, str(path), bytearray(PAIR), memoryview(PAIR)):
        assert lists(convlite.load(source).run([A, B])) == EXPECTED


def test_numpy_gives_numpy_that_later_runs_leave_alone(model):
    outputs = model.run({"b": B, "a": A})
    model.run([A + 1, B])
    assert [type(output) for output in outputs] == [np.ndarray] * 2
    assert lists(outputs) == EXPECTED


def test_takes_any_strides(model):
    assert lists(model.run([np.asfortranarray(A), B[::-1].copy()[::-1]])) == EXPECTED
    assert lists(model.run([np.broadcast_to(B, (2, 3)), B]))[0] == [[0] * 3] * 2


def test_takes_an_empty_batch(model):
    assert [output.shape for output in model.run([A[:0], B])] == [(0, 3)] * 2


def test_tensors_give_tensors_on_their_device(model, device):
    outputs = model.run([convlite.Tensor(A).to(device), convlite.Tensor(B).to(device)])
    assert [output.device for output in outputs] == [model.device] * 2
    assert lists(outputs) == EXPECTED


def test_writes_the_given_outputs(model):
    both = np.zeros((2, 3, 2), np.float32)
    model.run([A, B], out={"gap": both[..., 0], "positive": both[..., 1]})
    assert both.transpose(2, 0, 1).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("inputs", "out", "cause"),
    [
        (A, None, "has 2 inputs, but 1 were given"),
        ([A.T, B], None, r'input "a" has shape \[3,2\], but the model expects \[\?,3\]'),
        ([A.astype(np.float64), B], None, 'input "a" is float64, but the model expects float32'),
        ([A, B.tolist()], None, 'input "b" is a list'),
        ({"a": A, "c": B}, None, 'no input "c": its inputs are "a", "b"'),
        ({"a": A}, None, 'no tensor was given for "b"'),
        ([A, B], [A.copy(), A[:1].copy()], r'output "positive" is float32\[1,3\]'),
        ([A, B], [np.broadcast_to(B, (2, 3)), A.copy()], 'output "gap" is read-only'),
    ],
)
def test_a_bad_call_names_its_cause_and_spoils_nothing(model, inputs, out, cause):
    with pytest.raises(convlite.InvalidArgumentError, match=cause):
        model.run(inputs, out=out)
    assert lists(model.run([A, B])) == EXPECTED


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(convlite.FileError, match=r"absent\.onnx.*No such file"):
        convlite.load(tmp_path / "absent.onnx")


def test_a_truncated_file_is_named(path):
    path.write_bytes(PAIR[: len(PAIR) // 2])
    with pytest.raises(convlite.InvalidModelError, match=r"modèle one\.onnx.*(truncated|cut short)"):
        convlite.load(path)


def test_unsupported_operators_are_listed_together():
    with pytest.raises(convlite.UnsupportedError, match=r"(?s)acme\.First.*acme\.Second"):
        convlite.load(onnx_bytes("gap = acme.First(a, b) positive = acme.Second(a)"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"device": "gpu"}, 'unknown device "gpu"'), ({"precision": "half"}, "half"), ({"threads": -1}, "threads is -1")],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(convlite.InvalidArgumentError, match=cause):
        convlite.load(PAIR, **options)


def test_cuda_never_falls_back():
    absent = f"cuda:{len(convlite.devices()) + 63}"
    with pytest.raises(convlite.DeviceError, match=r"CUDA|GPU"):
        convlite.load(PAIR, device=absent)


def test_threads_get_the_serial_results(model):
    def count_right(seed):
        a = np.random.default_rng(seed).standard_normal((seed + 1, 3), np.float32)
        return sum(np.array_equal(model.run([a, B])[0], a - B) for _ in range(1000))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count_right, range(8))) == [1000] * 8


def test_pickles_with_its_options(model):
    copy = pickle.loads(pickle.dumps(model))
    assert copy.device == model.device
    assert lists(copy.run([A, B])) == EXPECTED


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_runs_in_a_worker_process(path, monkeypatch, method):
    with monkeypatch.context() as patch:
        patch.chdir(path.parent)
        model = convlite.load(path.name, device="cpu")
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert lists(pool.submit(model.run, [A, B]).result()) == EXPECTED


def test_pytorch_tensors_stay_on_their_device(model, torch, device):
    inputs = [torch.tensor(A, device=device, requires_grad=True), torch.tensor(B, device=device)]
    outputs = [torch.from_dlpack(output) for output in model.run(inputs)]
    assert [output.device for output in outputs] == [inputs[0].device] * 2
    assert [output.tolist() for output in outputs] == EXPECTED


@pytest.mark.parametrize("give_stream", [False, True])
def test_keeps_the_order_of_pytorch_streams(cuda, torch, give_stream):
    model = convlite.load(PAIR, device=cuda)
    a, b = torch.zeros(2, 3, device=cuda), torch.tensor(B, device=cuda)
    producer, runner, consumer = (torch.cuda.Stream() for _ in range(3))
    torch.cuda.synchronize()
    for value in range(1, 4):
        with torch.cuda.stream(producer):
            torch.cuda._sleep(50_000_000)
            a.fill_(value)
            gap, _ = model.run([a, b], stream=runner.cuda_stream if give_stream else None)
        assert gap.stream == (runner if give_stream else producer).cuda_stream
        with torch.cuda.stream(consumer):
            assert torch.from_dlpack(gap).tolist() == [(value - B).tolist()] * 2


def test_runs_on_the_current_stream_of_cupy(cuda):
    cupy = pytest.importorskip("cupy", reason="needs CuPy")
    model = convlite.load(PAIR, device=cuda)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        outputs = model.run([cupy.asarray(A), cupy.asarray(B)])
        assert outputs[0].stream == stream.ptr
        assert [cupy.from_dlpack(output).tolist() for output in outputs] == EXPECTED
