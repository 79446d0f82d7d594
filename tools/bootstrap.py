"""Puts what the Makefile needs into a virtual environment, without root.

Usage: bootstrap.py FOLDER PART

The parts are `python`, which comes first, `cuda`, `rust`, and pyproject.toml's other dependency groups. What the
machine already has is used; the rest comes from PyPI and from Debian's packages.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PYTHON = f"python{sysconfig.get_python_version()}"
MULTIARCH = sysconfig.get_config_var("MULTIARCH")


def link(path: Path, target: Path) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def output_of(*command: str) -> str:
    """What the command prints; nothing if it is absent or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return ""


def unpack(folder: Path, *packages: str) -> Path:
    subprocess.run(["sh", ROOT / "cmake" / "unpack-debs.sh", folder / "debian", *packages], check=True)
    return folder / "debian" / "usr"


def install(folder: Path, requirements: list[str], pip: tuple[str, ...] = ("-m", "pip")) -> None:
    subprocess.run([folder / "bin" / "python", *pip, "install", "--quiet", "--no-compile", *requirements], check=True)


def add_python(folder: Path) -> None:
    """The environment itself with pip, the build's tools, the package's needs, and Python's headers in `headers`."""
    has_pip = importlib.util.find_spec("ensurepip") is not None
    venv.create(folder, symlinks=True, with_pip=has_pip)
    if not has_pip:
        wheel = next(unpack(folder, "python3-pip-whl").glob("share/python-wheels/pip-*.whl"))
        install(folder, ["--ignore-installed", str(wheel)], pip=(str(wheel / "pip"),))
    install(folder, PROJECT["project"]["dependencies"] + PROJECT["dependency-groups"]["build"])

    headers = Path(sysconfig.get_path("include"))
    if not (headers / "Python.h").exists():
        include = unpack(folder, f"lib{PYTHON}-dev") / "include"
        headers = include / PYTHON
        shutil.copy(include / MULTIARCH / PYTHON / "pyconfig.h", headers)
    link(folder / "headers", headers)


def add_cuda(folder: Path) -> None:
    """A CUDA 13 toolkit in `cuda`."""
    for name in (os.environ.get("CUDACXX", "nvcc"), "/usr/local/cuda/bin/nvcc"):
        if (nvcc := shutil.which(name)) and "release 13." in output_of(nvcc, "--version"):
            link(folder / "cuda", Path(nvcc).resolve().parents[1])
            return
    install(folder, PROJECT["dependency-groups"]["cuda"])
    link(folder / "cuda", folder / "lib" / PYTHON / "site-packages" / "nvidia" / "cu13")


def add_rust(folder: Path) -> None:
    """Cargo with clippy and rustfmt, on the environment's path."""

    def numbers(version: str) -> list[int]:
        return [int(part) for part in version.split(".")[:2]]

    needed = tomllib.loads((ROOT / "rust" / "Cargo.toml").read_text())["workspace"]["package"]["rust-version"]
    has_tools = output_of("cargo", "clippy", "--version") and output_of("cargo", "fmt", "--version")
    if has_tools and numbers(output_of("cargo", "--version").split()[1]) >= numbers(needed):
        return
    usr = unpack(folder, "cargo-web", "rustc-web", "rust-web-clippy", "rustfmt-web")
    cargo = folder / "bin" / "cargo"
    libraries = f"{usr}/lib:{usr}/lib/{MULTIARCH}:{usr.parent}/lib/{MULTIARCH}"
    cargo.write_text(
        "#!/bin/sh\n"
        f'export PATH="{usr}/bin:$PATH" LD_LIBRARY_PATH="{libraries}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"\n'
        'exec cargo "$@"\n'
    )
    cargo.chmod(0o755)


def main(folder: Path, part: str) -> None:
    print(f"Installing the {part} tools in {folder}", flush=True)
    if add := {"python": add_python, "cuda": add_cuda, "rust": add_rust}.get(part):
        add(folder)
    else:
        install(folder, PROJECT["dependency-groups"][part])


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2])
