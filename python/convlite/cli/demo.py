"""Downloads a trained ResNet-50, classifies a photograph, and prints the answer and the time."""

import argparse
import statistics
import time

from .. import Classifier, devices, hub
from ..extras import import_extra
from ..pictures import read_picture
from ..records import to_record
from . import arguments, timing
from .classify import describe
from .report import duration_text, emit

_MODEL = "hf:microsoft/resnet-50"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("picture", nargs="?", help="by default scikit-image's photograph of a cat")
    arguments.add_device(parser)


def run(args: argparse.Namespace) -> int:
    pixels = read_picture(args.picture) if args.picture else import_extra("skimage.data", "demo").chelsea()
    weights = hub.fetch(_MODEL)
    start = time.perf_counter()
    classifier = Classifier(weights, **arguments.device_options(args))
    predictions = classifier.run(pixels)
    first = 1e6 * (time.perf_counter() - start)
    warm = statistics.median(timing.sample(lambda: classifier.run(pixels), seconds=1))

    picture = args.picture or "chelsea.png"
    device = classifier.model.device
    record = {"picture": picture, **to_record(classifier, predictions), "device": device}
    record |= {"first_us": round(first), "warm_us": round(warm, 1)}
    lines = [f"{_MODEL} on {picture}, {pixels.shape[1]}x{pixels.shape[0]} pixels", *describe(record)]
    lines.append(f"{duration_text(warm)} from pixels to answer on {device} ({dict(devices())[device]})")
    lines.append(f"{duration_text(first)} from the weights file to the first answer")
    emit(args.json, record, lines)
    return 0
