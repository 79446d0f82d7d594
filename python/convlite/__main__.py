"""The command line as a process: `convlite`, or `python -m convlite`."""

import os
import signal
import sys


def run() -> int:
    try:
        from .cli import main

        return main()
    except KeyboardInterrupt:
        # Dying of the signal stops a shell's loop too, and waits for no thread that is still in a run.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
        raise


if __name__ == "__main__":
    sys.exit(run())
