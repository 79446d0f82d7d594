"""The check that `make lint` makes of the layout, on small trees."""

import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).resolve().parents[2] / "tools" / "check_includes.py"


def check(root, files):
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(contents)
    return subprocess.run([sys.executable, TOOL, root], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "written", "header"),
    [
        ("src/core/a.cpp", '"ops/b.hpp"', "src/ops/b.hpp"),
        ("src/ops/a.hpp", "<graph/b.hpp>", "src/graph/b.hpp"),
        ("src/graph/passes/a.cpp", '"../../cpu/b.hpp"', "src/cpu/b.hpp"),
        ("src/cuda/a.cuh", '"cpu/b.hpp"', "src/cpu/b.hpp"),
        ("src/cpu/a.cpp", '"formats/onnx/b.hpp"', "src/formats/onnx/b.hpp"),
        ("src/cuda/a.cu", '"lite/b.hpp"', "lite/b.hpp"),
        ("src/unlisted/a.cpp", '"core/b.hpp"', "src/core/b.hpp"),
        ("lite/a.cpp", '"cuda/conv/b.hpp"', "src/cuda/conv/b.hpp"),
        ("lite/a.cpp", "<convlite.h>", "c_api/include/convlite.h"),
        ("lite/a.cpp", '"test/cpp/b.hpp"', "test/cpp/b.hpp"),
        ("c_api/include/a.hpp", '"c_api/b.hpp"', "c_api/b.hpp"),
        ("python/native/a.cpp", '"lite/b.hpp"', "lite/b.hpp"),
    ],
)
def test_a_folder_that_reaches_too_far_is_named(tmp_path, file, written, header):
    result = check(tmp_path, {file: f"#include <vector>\n#include {written}\n", header: ""})
    assert result.returncode == 1
    assert result.stdout.startswith(f"{file}:2: ")
    assert f"may not include {header}\n" in result.stdout


def test_the_layouts_own_order_passes(tmp_path):
    files = {
        "src/core/a.hpp": "#include <vector>\n",
        "src/cpu/conv/b.hpp": '#include "core/a.hpp"\n',
        "src/cpu/backend.hpp": '#include "cpu/conv/b.hpp"\n',
        "lite/c.hpp": '#include "cpu/backend.hpp"\n',
        "c_api/include/convlite.h": "",
        "c_api/d.cpp": '#include "convlite.h"\n#include "lite/c.hpp"\n',
        "python/native/e.cpp": "#include <convlite.h>\n",
    }
    result = check(tmp_path, files)
    assert (result.returncode, result.stdout) == (0, "include order: 0 faults in 7 files\n")


def test_an_empty_tree_fails(tmp_path):
    assert check(tmp_path, {}).returncode == 1
