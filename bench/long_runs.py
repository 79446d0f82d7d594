"""Watches the memory of `convlite detect` over 10,000 pictures and 10,000 video frames: `python -m bench.long_runs`.

Further arguments, such as `--device cuda`, go to the command.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from PIL import Image

from . import zoo

COUNT = 10_000
WATCHED = (500, 2500, 5000, 7500, 9500)


def _write_pictures(folder: Path, photograph: Image.Image) -> None:
    """Hardly any two have one size."""
    folder.mkdir()
    for number, (width, height) in enumerate(
        np.random.default_rng(0).integers(100, photograph.size, (COUNT, 2)).tolist()
    ):
        photograph.crop((0, 0, width, height)).save(folder / f"{number}.jpg")


def _write_video(path: Path, photograph: Image.Image) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", rate=25, width=480, height=360, options={"preset": "ultrafast"})
        for number in range(COUNT):
            left = number % (photograph.width - 480)
            container.mux(stream.encode(av.VideoFrame.from_image(photograph.crop((left, 180, left + 480, 540)))))
        container.mux(stream.encode(None))


def _resident_megabytes(arguments: list[str | Path]) -> list[int]:
    model = zoo.data_folder() / "darknet/yolo-fastest-1.1.cfg"
    command = [sys.executable, "-m", "convlite", "detect", model, *arguments, "--json", *sys.argv[1:]]
    sizes, results = [], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for results, _ in enumerate(process.stdout or (), 1):
            if results in WATCHED:
                status = Path(f"/proc/{process.pid}/status").read_text()
                sizes.append(int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 // 10**6)
    if process.returncode != 0 or results != COUNT:
        raise SystemExit(f"the command gave {results} results and the status {process.returncode}")
    return sizes


def main() -> None:
    photograph = Image.open(zoo.data_folder() / "images/dog.jpg")
    with tempfile.TemporaryDirectory() as name:
        pictures, video = Path(name, "pictures"), Path(name, "clip.mp4")
        _write_pictures(pictures, photograph)
        _write_video(video, photograph)
        print(f"Resident megabytes after {', '.join(map(str, WATCHED))} results")
        runs: dict[str, list[str | Path]] = {
            "pictures, with --batch 4 --coco": [pictures, "--batch", "4", "--coco", Path(name, "results.json")],
            "video, with --save": [video, "--save", Path(name, "drawn")],
        }
        for title, arguments in runs.items():
            print(*_resident_megabytes(arguments), title, sep="\t", flush=True)


if __name__ == "__main__":
    main()
