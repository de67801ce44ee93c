"""One progress bar for every engine."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(label: str, total: int | None, show: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of steps done so far."""
    console = Console(stderr=True)
    # rich heeds this variable in a terminal, but not in a notebook.
    interactive = os.environ.get("TTY_INTERACTIVE") != "0"
    watched = interactive and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not (show and watched)) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
