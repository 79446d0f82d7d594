"""The library exports the committed list of symbols, which is what the header declares, and nothing else."""

import ctypes
import re
import subprocess
from pathlib import Path

import convlite

C_API = Path(__file__).resolve().parents[2] / "c_api"
LIBRARY = Path(convlite.__file__).with_name("libconvlite.so.0")
HEADER = (C_API / "include" / "convlite.h").read_text()
LISTED = sorted((C_API / "symbols.txt").read_text().split())


def test_exports_the_listed_symbols():
    table = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
    rows = [line.split() for line in table.splitlines()]
    assert sorted(name for _, kind, name in rows if kind != "A") == sorted(f"{name}@@CONVLITE_0" for name in LISTED)


def test_header_declares_the_listed_symbols():
    assert sorted(re.findall(r"^CVL_API [^(]*\b(cvl_\w+)\(", HEADER, re.MULTILINE)) == LISTED


def test_library_has_a_soname_and_needs_only_the_system():
    dynamic = subprocess.check_output(["readelf", "--dynamic", LIBRARY], text=True)
    assert re.findall(r"SONAME.*\[(.*)\]", dynamic) == ["libconvlite.so.0"]
    needed = {name.split(".")[0] for name in re.findall(r"NEEDED.*\[(?!ld-linux)(.*)\]", dynamic)}
    assert needed <= {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++"}


def test_every_function_refuses_nulls():
    library = ctypes.CDLL(str(LIBRARY))
    library.cvl_last_error.restype = ctypes.c_char_p
    for result, name, parameters in re.findall(r"^CVL_API ([^(]*) (cvl_\w+)\(([^)]*)\)", HEADER, re.MULTILINE):
        arguments = [ctypes.c_double() if re.match(r"\s*double \w", each) else None for each in parameters.split(",")]
        status = getattr(library, name)(*arguments)
        if result == "cvl_status" and "*" in parameters and name != "cvl_set_last_error":
            assert status == 1, (name, library.cvl_last_error())
