"""Spreads work over the run's threads, from any depth."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Lock
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

_helpers: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("helpers", default=None)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Inside, `spread` uses up to `count` threads, the caller's among them."""
    pool = ThreadPoolExecutor(max(count - 1, 1), "epidsl")
    token = _helpers.set((pool, count - 1))
    try:
        yield
    finally:
        _helpers.reset(token)
        pool.shutdown(wait=False, cancel_futures=True)


def spread(work: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """`[work(item) for item in items]`. The caller works too and idle threads join in, so nested calls cannot deadlock."""
    tasks = list(items)
    pool, helpers = _helpers.get() or (None, 0)
    if pool is None or not helpers or len(tasks) < 2:
        return [work(task) for task in tasks]
    results: dict[int, B] = {}
    errors: dict[int, BaseException] = {}
    numbers, lock = iter(range(len(tasks))), Lock()

    def take() -> int | None:
        with lock:
            return None if errors else next(numbers, None)

    def drain() -> None:
        while (number := take()) is not None:
            try:
                results[number] = work(tasks[number])
            except BaseException as error:
                errors[number] = error
                if not isinstance(error, Exception):
                    raise

    offers = [pool.submit(copy_context().run, drain) for _ in range(min(helpers, len(tasks) - 1))]
    drain()
    for offer in offers:
        if not offer.cancel():
            offer.result()
    if errors:
        # The earliest, so that the message does not depend on the number of threads.
        raise errors[min(errors)]
    return [results[number] for number in range(len(tasks))]
