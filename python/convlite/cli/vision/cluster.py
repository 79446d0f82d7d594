"""Runs a task over a stream of pictures on a Ray cluster. Files are sent, so workers need not share a disk."""

import functools
import logging
import os
import site
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from ... import Error, FileError, hub
from ...extras import import_extra
from ...files import read_bytes, weights_file
from ...tasks import Task
from .running import decode, in_batches, run_ahead, run_batch
from .sources import Picture

LOCAL = "local"

_RETRIES = 8
_LEAST_PICTURES_SENT = 4
_SENT_AHEAD_PER_WORKER = 3


@functools.lru_cache(maxsize=1)
def _worker_task(recipe: Any) -> Task[Any]:
    """Ray keeps a worker between calls, and this keeps its model."""
    make: Callable[[], Task[Any]] = import_extra("ray", "ray").get(recipe)
    return make()


def _work(recipes: list[Any], pictures: list[Picture], batch_size: int) -> list[tuple[Any, str | None]]:
    for batch in in_batches(map(decode, pictures), batch_size):
        run_batch(_worker_task(recipes[0]), batch)
    return [(picture.result, picture.error) for picture in pictures]


def _with_contents(picture: Picture) -> Picture:
    if picture.pixels is None and picture.error is None:
        try:
            picture.contents = read_bytes(picture.path)
        except FileError as error:
            picture.error = str(error)
    return picture


def _model_files(source: str, weights: str | None) -> dict[str, Any]:
    """The model as the keywords that load it on another machine."""
    if source.startswith(hub.PREFIX):
        return {"model": source}
    beside = weights_file(source, weights)
    is_darknet = weights is not None or (Path(source).suffix.lower() != ".onnx" and beside.exists())
    return {"model": read_bytes(source), "weights": read_bytes(beside) if is_darknet else None}


@contextmanager
def local_environment() -> Iterator[dict[str, str]]:
    """The variables under which a Ray cluster listens on loopback only, and contacts no other host."""
    with tempfile.TemporaryDirectory() as home:
        # Unless this file is in its home, Ray asks the cloud providers' metadata services where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # It would still report that reporting is off.
        }


class _OwnOutput:
    """Standard output for this thread alone. Ray prints its notices there from another, in among the results."""

    def __init__(self) -> None:
        self._out = sys.stdout
        self._owner = threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._out if threading.get_ident() == self._owner else sys.stderr, name)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(_OwnOutput()))
        if address == LOCAL:
            os.environ.update(stack.enter_context(local_environment()))
        ray = import_extra("ray", "ray")  # It reads the environment as it is imported.
        try:
            local = {"include_dashboard": False} if address == LOCAL else {}
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
        except (ConnectionError, ValueError) as error:
            raise FileError(f'cannot reach the Ray cluster "{address}": {error}') from error
        stack.callback(ray.shutdown)
        try:
            yield ray
        except ray.exceptions.RayError as error:
            raise Error(f"a Ray worker failed: {getattr(error, 'cause', error)}") from error


def run_on_cluster(
    address: str, like: Task[Any], options: dict[str, Any], pictures: Iterable[Picture], batch_size: int
) -> Generator[Picture, None, None]:
    """Each worker makes a task `like` this one from `options`. Work that a lost worker held is done again."""
    files = {"model": like.model.path} if address == LOCAL else _model_files(options["model"], options["weights"])
    options = options | files | like.settings | {"threads": options["threads"] or 1}
    with _connected(address) as ray:
        resources = ray.cluster_resources()
        on_gpu = options["device"] != "cpu" and "GPU" in resources
        workers = int(resources["GPU"] if on_gpu else resources.get("CPU", 0) / options["threads"])
        if workers == 0:
            raise Error(f"the Ray cluster has fewer than the {options['threads']} CPUs that one worker needs")
        needs = {"num_gpus": 1} if on_gpu else {"num_cpus": options["threads"]}
        work = ray.remote(max_retries=_RETRIES, max_calls=0, **needs)(_work)
        # Inside a list the recipe reaches a worker as a reference, which it follows only once.
        recipes = [ray.put(functools.partial(type(like), **options))]
        groups = in_batches(map(_with_contents, pictures), batch_size * -(-_LEAST_PICTURES_SENT // batch_size))
        sent = ((group, work.remote(recipes, group, batch_size)) for group in groups)
        for group, pending in run_ahead(sent, _SENT_AHEAD_PER_WORKER * workers):
            for picture, (result, error) in zip(group, ray.get(pending), strict=True):
                picture.result, picture.error = result, error
                yield picture
