"""Running the mosaic's steps on all cores, with only a few results in hand at a time."""

import ctypes
import functools
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from ..cores import cores

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int, int], None]
_MOST_THREADS = 8


def keep_freed_memory() -> None:
    """Has glibc reuse arrays of a few MB, as it does once it has seen one large block freed.

    Otherwise each temporary array is mapped afresh, and page faults cost as much as the sums.
    """
    np.empty(30 << 20, np.uint8)


def return_freed_memory() -> None:
    """Hands back the gaps in glibc's heap.

    What is kept of each tile is small, but lands between freed chunks and strands them: about
    half a megabyte a tile, which adds up over a slide.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


_thread_pools = functools.cache(ThreadpoolController)


def serial_blas() -> AbstractContextManager[Any]:
    """Our matrices are small. BLAS threads would only spin on the cores that our own need."""
    return _thread_pools().limit(limits=1, user_api="blas")


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    threads = min(_MOST_THREADS, cores())
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, "mosaic")
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
