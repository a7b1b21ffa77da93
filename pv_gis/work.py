"""Where tasks run, and how their progress is told."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeVar

import cv2
from threadpoolctl import ThreadpoolController

from .errors import OptionError

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[str, float], None]
"""Called with a stage's name and the share of that stage that is done. To cancel, raise from it."""

# Each thread holds a tile, so more of them would cost memory on a laptop and gain little.
MAX_DEFAULT_WORKERS = 8
CONNECT_TIMEOUT_S = 5


def silent(stage: str, done: float) -> None:
    """The `Progress` of a caller who doesn't watch."""


@dataclass(frozen=True)
class Work:
    """An executor and a progress display. Without an executor, tasks run in the calling thread."""

    progress: Progress = silent
    executor: Executor | None = None
    workers: int = 1

    def map(self, stage: str, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """The task's result for each item, in order. Task and items must be picklable, for a cluster."""
        self.progress(stage, 0.0)
        results = map(task, items) if self.executor is None else self._ahead(self.executor, task, items)
        for done, result in enumerate(results, 1):
            self.progress(stage, done / len(items))
            yield result

    def _ahead(self, executor: Executor, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        # Only a few tasks are in flight, so that results don't pile up and a cancelled run ends at once.
        futures = (executor.submit(task, item) for item in items)
        pending: deque[Future[Result]] = deque(islice(futures, 4 * self.workers))
        try:
            while pending:
                result = pending.popleft().result()
                pending.extend(islice(futures, 1))
                yield result
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def start_work(progress: Progress = silent, workers: int | None = None, scheduler: str | None = None) -> Iterator[Work]:
    """Threads on this machine, or the workers of a Dask cluster."""
    if scheduler:
        from distributed import Client

        try:
            client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OptionError(
                f"No Dask scheduler answers at {scheduler}. Start one, or leave out --scheduler."
            ) from error
        with client:
            threads = sum(client.nthreads().values())
            if not threads:
                raise OptionError(f"The Dask scheduler at {scheduler} has no workers. Start one with `dask worker`.")
            yield Work(progress, client.get_executor(pure=False), threads)
    else:
        workers = workers or min(os.cpu_count() or 1, MAX_DEFAULT_WORKERS)
        # Tasks are the parallelism. The threads of OpenCV and BLAS would only spin beside them, and ignore --workers.
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)
        try:
            # OpenMP and MKL keep their limit for each thread, and OpenBLAS one for all.
            limit = partial(ThreadpoolController().limit, limits=1)
            with limit(), ThreadPoolExecutor(workers, initializer=limit) as executor:
                yield Work(progress, executor, workers)
        finally:
            cv2.setNumThreads(threads)
