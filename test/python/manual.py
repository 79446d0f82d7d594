"""Builds and runs the manual's programs as a user would, in a folder outside the checkout that holds net.onnx."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CONVLITE_BUILD", ROOT / "build"))


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    assert found
    return found


def run(folder, *command, **settings):
    """What the command prints. A setting of None takes that variable out of the environment."""
    environment = {name: str(value) for name, value in {**os.environ, **settings}.items() if value is not None}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def printed_score(output):
    return float(re.search(r"^class 0: (\S+)$", output, re.MULTILINE)[1])


def install(prefix):
    """Installs the build, and returns the folder of the library."""
    run(ROOT, "cmake", "--install", BUILD, "--prefix", prefix)
    return next(prefix.rglob("libconvlite.so")).parent


def run_with_cmake(folder, libraries, source):
    (folder / "main.c").write_text(source)
    (folder / "CMakeLists.txt").write_text(blocks("c.md", "cmake")[0])
    run(folder, "cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={libraries.parent}")
    run(folder, "cmake", "--build", "build")
    return run(folder, "build/app")


def run_with_pkg_config(folder, libraries, source, language="c"):
    (folder / f"main.{language}").write_text(source)
    flags = run(folder, "pkg-config", "--cflags", "--libs", "convlite", PKG_CONFIG_PATH=libraries / "pkgconfig").split()
    compiler = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++17"]}[language]
    run(folder, *compiler, "-Wall", "-Wextra", "-Werror", f"main.{language}", *flags, "-o", "app")
    return run(folder, "./app", LD_LIBRARY_PATH=libraries)


def write_crate(folder, source):
    (folder / "src").mkdir()
    (folder / "src" / "main.rs").write_text(source)
    (folder / "Cargo.toml").write_text('[package]\nname = "app"\nedition = "2024"\n\n[profile.dev]\ndebug = false\n')
