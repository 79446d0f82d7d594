"""What a network is given for a picture, against OpenCV, Pillow and NumPy."""

import cv2
import numpy as np
import pytest
from PIL import Image
from stand_ins import PLAIN, constant_model, darknet_resize, input_seen, noise

import convlite

NHWC = (None, 24, 32, 3)
SIZES = [(97, 131), (9, 7), (24, 32), (1, 1), (200, 3)]


def pillow_resize(method):
    def resize(picture, height, width):
        planes = [Image.fromarray(picture[..., c].astype(np.float32)).resize((width, height), method) for c in range(3)]
        return np.stack(planes, -1).clip(0, 255)

    return resize


def opencv_resize(picture, height, width):
    return cv2.resize(picture.astype(np.float32), (width, height))


RESIZERS = {
    "corners": darknet_resize,
    "linear": opencv_resize,
    "antialiased": pillow_resize(Image.Resampling.BILINEAR),
    "bicubic": pillow_resize(Image.Resampling.BICUBIC),
}


@pytest.mark.parametrize("sampling", RESIZERS)
def test_sampling_of_a_batch_of_mixed_sizes(device, sampling):
    pictures = [noise(*size, 3) for size in SIZES]
    expected = [RESIZERS[sampling](picture, 24, 32) for picture in pictures]
    np.testing.assert_allclose(input_seen(device, NHWC, pictures, sampling=sampling), expected, atol=0.01)


@pytest.mark.parametrize(
    ("settings", "size", "placed", "corner"),
    [
        ({"fit": "letterbox"}, (59, 100), (18, 32), (3, 0)),
        ({"fit": "letterbox"}, (100, 72), (24, 17), (0, 7)),
        ({"fit": "centre", "rounding": "nearest"}, (59, 100), (19, 32), (2, 0)),
        ({"fit": "corner"}, (100, 72), (24, 17), (0, 0)),
        ({"fit": "crop"}, (50, 100), (24, 48), (0, -8)),
        ({"fit": "crop", "centring": "even"}, (48, 94), (24, 47), (0, -8)),
        ({"fit": "crop"}, (48, 94), (24, 47), (0, -7)),
        ({"fit": "crop", "crop": 0.8}, (100, 80), (50, 40), (-13, -4)),
    ],
)
def test_placement(device, settings, size, placed, corner):
    picture = noise(*size, 3)
    canvas = np.full((124, 132, 3), 114.0)
    top, left = np.add(corner, 50)
    canvas[top : top + placed[0], left : left + placed[1]] = opencv_resize(picture, *placed)
    np.testing.assert_allclose(
        input_seen(device, NHWC, [picture], fill=114, **settings)[0], canvas[50:74, 50:82], atol=0.01
    )


@pytest.mark.parametrize(("order", "pictures"), [("rgb", "rgb"), ("bgr", "rgb"), ("rgb", "bgr"), ("bgr", "bgr")])
def test_order_and_normalisation(device, order, pictures):
    picture = noise(24, 32, 3)
    seen = input_seen(device, (1, 3, 24, 32), [picture], order=order, pictures=pictures, mean=(1, 2, 3), std=(2, 4, 8))
    ordered = picture if order == pictures else picture[..., ::-1]
    np.testing.assert_allclose(seen[0].transpose(1, 2, 0), (ordered - np.array([1, 2, 3])) / [2, 4, 8], atol=1e-4)


def test_model_of_one_channel_gets_the_luma(device):
    picture = noise(24, 32, 3)
    expected = cv2.cvtColor(picture.astype(np.float32), cv2.COLOR_RGB2GRAY)
    np.testing.assert_allclose(input_seen(device, (1, 1, 24, 32), [picture])[0, 0], expected, atol=0.01)


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_input_types(device, dtype):
    picture = noise(50, 41, 3)
    np.testing.assert_allclose(
        input_seen(device, NHWC, [picture], dtype)[0], opencv_resize(picture, 24, 32), atol=0.501
    )


def test_any_layout_and_memory_gives_the_same(device):
    picture = noise(41, 50, 3)
    pinned = convlite.Tensor.empty(picture.shape, "uint8", device=device, pinned=True)
    pinned.copy_from(picture)
    forms = [
        picture,
        np.dstack([picture, noise(41, 50)]),
        np.pad(picture, [(3, 4), (5, 6), (0, 0)])[3:-4, 5:-6],
        picture[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        picture[..., ::-1].copy()[..., ::-1],
        picture.transpose(2, 0, 1).copy().transpose(1, 2, 0),
        Image.fromarray(picture),
        convlite.Tensor(picture).to(device),
        pinned,
    ]
    np.testing.assert_allclose(
        input_seen(device, NHWC, forms), [opencv_resize(picture, 24, 32)] * len(forms), atol=0.01
    )


def test_grey_is_spread_over_the_channels(device):
    grey = noise(41, 50)
    expected = opencv_resize(np.dstack([grey] * 3), 24, 32)
    np.testing.assert_allclose(input_seen(device, NHWC, [grey, grey[..., None]]), [expected] * 2, atol=0.01)


@pytest.mark.parametrize(("batch", "count"), [(1, 3), (2, 3), (None, 35), (None, 0)])
def test_any_number_of_pictures_suits_any_batch_size(device, batch, count):
    pictures = [noise(4, 5, 3, seed=seed) for seed in range(count)]
    np.testing.assert_array_equal(input_seen(device, (batch, 4, 5, 3), pictures), np.reshape(pictures, (-1, 4, 5, 3)))


@pytest.mark.parametrize("size", [(2, 65535), (65535, 2)])
def test_largest_side(device, size):
    picture = noise(*size, 3)
    expected = RESIZERS["bicubic"](picture, 24, 32)
    np.testing.assert_allclose(input_seen(device, NHWC, [picture], sampling="bicubic")[0], expected, atol=0.02)


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (np.zeros((4, 4, 3), np.float32), r"picture 1: it is float32\[4,4,3\], but must be uint8"),
        (noise(3, 8, 8), "1, 3 or 4 channels"),
        (noise(0, 8, 3), "8x0 pixels"),
        (noise(1, 65536), "from 1 to 65535"),
        (None, "not NoneType"),
    ],
)
def test_bad_picture_is_refused_and_the_task_goes_on(device, picture, message):
    classifier = convlite.Classifier(constant_model(device, NHWC, np.float32([0, 1])), **PLAIN)
    with pytest.raises(convlite.InvalidArgumentError, match=message):
        classifier.run([noise(4, 4, 3), picture])
    assert classifier.run(noise(4, 4, 3))[0].label == 1
