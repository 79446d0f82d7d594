"""Runs a task over a stream of pictures in this process, decoding some while others are in the network."""

import itertools
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from ... import FileError, InvalidArgumentError
from ...tasks import Task
from .sources import Picture

_Item = TypeVar("_Item")
_MOST_DECODERS = 16


def in_batches(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def run_ahead(started: Iterable[_Item], count: int) -> Iterator[_Item]:
    """Gives the items in order, each once `count` more have been started. That bounds the memory in use."""
    waiting: deque[_Item] = deque()
    for item in started:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def decode(picture: Picture) -> Picture:
    try:
        if picture.error is None:
            picture.load()
    except FileError as error:
        picture.error = str(error)
    return picture


def run_batch(task: Task[Any], batch: list[Picture]) -> list[Picture]:
    """Gives each decoded picture its result. One that the task refuses does not spoil the others."""
    usable = [picture for picture in batch if picture.error is None]
    try:
        for picture, result in zip(usable, task.run([picture.pixels for picture in usable]), strict=True):
            picture.result = result
    except InvalidArgumentError as error:
        if len(usable) == 1:
            usable[0].error = f'"{usable[0].path}": {str(error).removeprefix("picture 0: ")}'
        else:
            for picture in usable:
                run_batch(task, [picture])
    return batch


@contextmanager
def _threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """Unlike a plain executor, it does not hold up an interrupted command until its work is done."""
    executor = ThreadPoolExecutor(count)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def run_here(task: Task[Any], pictures: Iterable[Picture], batch_size: int) -> Generator[Picture, None, None]:
    decoder_count = min(len(os.sched_getaffinity(0)), _MOST_DECODERS)
    with _threads(decoder_count) as decoders, _threads(1) as runner:
        decoding = run_ahead((decoders.submit(decode, picture) for picture in pictures), decoder_count + batch_size)
        batches = in_batches(map(Future.result, decoding), batch_size)
        for running in run_ahead((runner.submit(run_batch, task, batch) for batch in batches), 1):
            yield from running.result()
