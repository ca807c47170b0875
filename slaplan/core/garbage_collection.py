"""Control of the cyclic garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# With Python's default of a few hundred allocations, the collector scans the libraries repeatedly while they import.
GC_ALLOCATION_THRESHOLD = 100_000


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector, whose passes over millions of live objects take superlinear time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
