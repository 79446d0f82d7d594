"""convlite.Tensor: views, copies and DLPack."""

import gc
import weakref

import numpy as np
import pytest

import convlite
from convlite import Tensor

TYPES = ["float16", "float32", "float64", "bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


class OldProducer:
    """A producer from before version 1 of DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_makes_the_round_trip(device, dtype):
    array = counting(2, 3).astype(dtype)
    tensor = Tensor(array).to(device)
    assert (tensor.shape, tensor.strides, tensor.dtype) == ((2, 3), (3, 1), dtype)
    assert tensor.device.startswith(device)
    np.testing.assert_array_equal(np.from_dlpack(tensor.to("cpu")), array, strict=True)


@pytest.mark.parametrize("wrap", [lambda array: array, OldProducer])
def test_a_tensor_shares_its_source_and_keeps_it_alive(wrap):
    array = counting(4)
    alive = weakref.ref(array)
    view = Tensor(wrap(array))[1:]
    view.fill(7)
    assert array.tolist() == [0, 7, 7, 7]
    del array
    gc.collect()
    assert alive() is not None
    view.__dlpack__()  # A capsule that nobody takes lets go too.
    del view
    assert alive() is None


@pytest.mark.parametrize("index", [1, -1, np.s_[::-1], np.s_[:, 1:3], np.s_[1, ::2, 3], np.s_[2:2], np.s_[0, 1, 2]])
def test_indexing_agrees_with_numpy(device, index):
    array = counting(3, 4, 5)
    np.testing.assert_array_equal(Tensor(array).to(device)[index].numpy(), array[index], strict=True)


def test_reshape_and_transpose_are_views(device):
    array = counting(2, 3, 4)
    tensor = Tensor(array).to(device)
    view = tensor.reshape(-1, 4).transpose((1, 0))
    assert view.address == tensor.address
    np.testing.assert_array_equal(view, array.reshape(6, 4).T)
    with pytest.raises(convlite.InvalidArgumentError, match="copy it first"):
        view.reshape(24)
    with pytest.raises(convlite.InvalidArgumentError, match=r"cannot reshape \[2,3,4\]"):
        tensor.reshape(5, -1)


def test_copy_and_fill_follow_strides(device):
    tensor = Tensor.empty((4, 6), device=device)
    tensor.fill(-1)
    tensor[:, ::2].copy_from(counting(3, 4).T)
    tensor[0, 1::2].copy_from(tensor[3, ::2])
    tensor[1:3, 1::2].copy_from(tensor[1:3, ::2])
    expected = np.full((4, 6), -1, np.float32)
    expected[:, ::2] = counting(3, 4).T
    expected[0, 1::2] = expected[3, ::2]
    expected[1:3, 1::2] = expected[1:3, ::2]
    np.testing.assert_array_equal(tensor, expected)


def test_pinned_memory_is_on_the_host(device):
    tensor = Tensor.empty((5,), np.int32, device=device, pinned=True)
    tensor.fill(3)
    assert tensor.device == "cpu"
    assert tensor.to(device).numpy().tolist() == [3] * 5


def test_read_only_memory_stays_so():
    tensor = Tensor(np.frombuffer(bytes(8), np.float32))
    assert not tensor.numpy().flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(convlite.InvalidArgumentError, match="read-only"):
        tensor[:1].fill(1)


def test_a_misaligned_array_is_read():
    records = np.zeros(3, [("flag", "u1"), ("value", "f4")])
    records["value"] = [1, 2, 3]
    assert Tensor(records["value"]).numpy().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ([1.0], "is a list"),
        (np.zeros(2, np.complex64), "complex64"),
        (np.zeros(2, ">f4"), ">f4"),
        (OldProducer(np.zeros(2, np.complex64)), "64 bits"),
        (np.zeros((1,) * 9, np.float32), "rank is 9"),
    ],
)
def test_a_bad_source_is_named(source, cause):
    with pytest.raises(convlite.InvalidArgumentError, match=cause):
        Tensor(source)


def test_a_mismatched_copy_is_refused():
    with pytest.raises(convlite.InvalidArgumentError, match=r"cannot copy float64\[2\] to float32\[2\]"):
        Tensor.empty((2,)).copy_from(np.zeros(2))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pytorch_shares_memory_both_ways(torch, device, dtype):
    source = torch.arange(12, device=device).to(getattr(torch, dtype)).reshape(3, 4).T
    tensor = Tensor(source)
    back = torch.from_dlpack(tensor)
    assert (tensor.dtype, tensor.strides, back.data_ptr()) == (dtype, (1, 4), source.data_ptr())
    assert torch.equal(back, source)
