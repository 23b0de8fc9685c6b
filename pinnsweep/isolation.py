"""Work in the calling process gets the conditions of a fresh worker, and leaves the caller's as they were."""

import contextlib
import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

# The libraries' thread counts belong to the whole process, so calls from several threads take turns at them.
_THREAD_COUNTS = threading.RLock()


def one_thread(*libraries: str) -> Callable[[], AbstractContextManager]:
    """Our matrices are small, and NumPy's and SciPy's threads would wait for each other at every call.

    The limit reaches only what is loaded, so the `libraries` that the work will need are loaded first.
    """
    from threadpoolctl import ThreadpoolController

    for library in libraries:
        importlib.import_module(library)
    controller = ThreadpoolController()

    @contextlib.contextmanager
    def limited() -> Iterator[None]:
        with _THREAD_COUNTS, controller.limit(limits=1):
            yield

    return limited


@contextlib.contextmanager
def plain_torch() -> Iterator[None]:
    """The caller's inference mode would leave gradients at zero, and its autocast would round the products."""
    with contextlib.ExitStack() as modes:
        if "torch" in sys.modules:  # if not, none of its modes is on
            import torch

            modes.enter_context(torch.inference_mode(False))
            modes.enter_context(torch.autocast("cpu", enabled=False))
            if torch.get_default_device().type != "cpu":  # this mode slows every operation
                modes.enter_context(torch.device("cpu"))
        yield
