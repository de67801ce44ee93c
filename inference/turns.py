"""Let one thread at a time use PyTensor.

Its settings are global, and a compiled function keeps its arguments in one place. Fits share such
functions, so two that overlapped could each be handed the other's data. Engines start threads of
their own, which is where the speed is.
"""

import functools
import threading
from collections.abc import Callable

_TURN = threading.RLock()
# For building a model in a task of Dask's: the thread that waits for that task may hold the turn.
BUILDING = threading.RLock()


def in_turn[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Make a function wait while another thread is inside any that is marked like this."""

    @functools.wraps(function)
    def waiting(*args: P.args, **kwargs: P.kwargs) -> T:
        with _TURN:
            return function(*args, **kwargs)

    return waiting
