"""Execute the lessons and store their outputs: `make notebooks`, or with ARGS="03 07" for some."""

import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent
# What a live progress bar or slider leaves behind means nothing without its kernel.
_WIDGET = "application/vnd.jupyter.widget-view+json"


def run(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, record_timing=False, shutdown_kernel="immediate")
    client.execute(cwd=FOLDER, env=os.environ | {"MPLBACKEND": "inline"})
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = _joined([each for each in cell.outputs if _is_worth_keeping(each)])
    nbformat.write(notebook, path)


def _is_worth_keeping(output: nbformat.NotebookNode) -> bool:
    data = output.get("data", {})
    text = data.get("text/plain", "any")
    return _WIDGET not in data and bool(text.strip()) and not text.startswith("No such comm")


def _joined(outputs: list[nbformat.NotebookNode]) -> list[nbformat.NotebookNode]:
    """Lines that were printed between progress bars, as one block again."""
    joined = outputs[:1]
    for output in outputs[1:]:
        if output.get("name") == joined[-1].get("name") == "stdout":
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined


if __name__ == "__main__":
    for lesson in sorted(FOLDER.glob("*.ipynb")):
        if lesson.name.startswith(tuple(sys.argv[1:]) or ""):
            started = time.perf_counter()
            run(lesson)
            print(f"{lesson.name}: {time.perf_counter() - started:.0f} s", flush=True)
