"""Runs clang-tidy on the project's C, C++ and CUDA files that a build compiles.

Usage: tidy.py BUILD [FILE or FOLDER]...

"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def clang_flags(command: list[str], source: Path, build: Path) -> list[str]:
    """The flags of a GCC or nvcc command that decide how its file is parsed."""
    flags = []
    for previous, word in pairwise(command):
        if previous == "-isystem":
            flags.append(f"-isystem{word}")
        elif word.startswith(("-I", "-D", "-m", "-std=", "-isystem/")):
            flags.append(word)
    if source.suffix != ".cu":
        return flags
    # Clang includes this header of cuRAND in every CUDA file, and NVIDIA's compiler wheels come without it.
    stand_ins = build / "tidy"
    stand_ins.mkdir(exist_ok=True)
    (stand_ins / "curand_mtgp32_kernel.h").touch()
    toolkit = Path(next(word for word in command if word.endswith("nvcc"))).resolve().parents[1]
    cuda = ["-xcuda", "--cuda-device-only", "--cuda-gpu-arch=sm_90a", "-nocudalib", f"--cuda-path={toolkit}"]
    return [*flags, *cuda, f"-isystem{stand_ins}", f"-isystem{toolkit}/include/cccl"]


def main(build: Path, chosen: list[Path]) -> int:
    def fails(entry: dict[str, str]) -> bool:
        source = Path(entry["file"])
        flags = clang_flags(shlex.split(entry["command"]), source, build)
        command = ["clang-tidy", "--quiet", str(source), "--", "-w", *flags]
        result = subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
        return result.returncode != 0

    def is_wanted(source: Path) -> bool:
        return any(map(source.is_relative_to, chosen or [ROOT])) and not source.is_relative_to(build)

    entries = json.loads((build / "compile_commands.json").read_text())
    entries = [entry for entry in entries if is_wanted(Path(entry["file"]))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(fails, entries))
    print(f"clang-tidy: {failures} of {len(entries)} files have findings")
    return 1 if failures or not entries else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(name).resolve() for name in sys.argv[2:]]))
