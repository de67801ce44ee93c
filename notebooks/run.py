"""Execute the lessons and store their outputs: `make notebooks`, or with ARGS="03 07" for some."""

import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent
# Widgets mean nothing without their kernel. So progress bars are off, and a slider's cell has the
# tag "skip-execution".
SETTINGS = {"MPLBACKEND": "inline", "TTY_INTERACTIVE": "0"}


def run(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook,
        timeout=600,
        record_timing=False,
        coalesce_streams=True,
        shutdown_kernel="immediate",
    )
    client.execute(cwd=FOLDER, env=os.environ | SETTINGS)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for lesson in sorted(FOLDER.glob("*.ipynb")):
        if lesson.name.startswith(tuple(sys.argv[1:]) or ""):
            started = time.perf_counter()
            run(lesson)
            print(f"{lesson.name}: {time.perf_counter() - started:.0f} s", flush=True)
