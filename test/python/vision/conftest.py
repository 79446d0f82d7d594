"""Fixtures for the tests of the commands."""

import json
from typing import NamedTuple

import pytest
from darknet_files import make_cfg, pack, seeded_arrays

from convlite.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def command(capsys):
    """Runs `convlite` with these arguments."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_cfg(tmp_path_factory):
    """A seeded detector of two classes, whose few boxes depend on the picture."""
    cfg = make_cfg(
        "net channels=3 height=32 width=32",
        "convolutional filters=7 size=8 stride=8 activation=linear",
        "yolo classes=2 anchors=8,8",
    )
    path = tmp_path_factory.mktemp("model") / "tiny.cfg"
    path.write_text(cfg)
    path.with_suffix(".weights").write_bytes(pack(seeded_arrays(cfg)))
    return path
