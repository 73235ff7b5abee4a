"""Who owns the process. The command line and its workers set it up for speed, and a Python caller's is left as it was."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

from epidsl.common.threads import SharedContext

dedicated = Event()
"""Set in a process that does nothing but epidsl's work, where process-wide options may be changed."""

# Importing JAX, scikit-learn or threadpoolctl sets variables with these prefixes, which child processes would inherit.
_SET_BY_LIBRARIES = ("KMP_", "TF_CPP_", "TPU_")
_set_for_cpu: list[str] = []


def ignore_harmless_warnings() -> None:
    # A stored program that JAX cannot load, such as one for another processor, is compiled and stored again.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def dedicate_to_commands() -> None:
    """Sets up the command line's process. The libraries read these variables when they are first imported."""
    dedicated.set()
    ignore_harmless_warnings()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Looking for a GPU takes time, and claims some of its memory.
    if "JAX_PLATFORMS" not in os.environ:
        os.environ["JAX_PLATFORMS"] = "cpu"
        _set_for_cpu.append("JAX_PLATFORMS")
    # Arrow's own allocator is quicker, but reserves a gigabyte at a time, which counts against `ulimit -v`.
    if _has_address_limit():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def allow_gpu() -> None:
    """Lets the command line's JAX look for a GPU. It must come before JAX is imported."""
    while _set_for_cpu:
        del os.environ[_set_for_cpu.pop()]


def _has_address_limit() -> bool:
    if sys.platform != "linux":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


@SharedContext
@contextmanager
def as_guest() -> Iterator[None]:
    """Around work in a caller's process. Afterwards its warnings filters and environment are as they were."""
    variables = set(os.environ)
    try:
        with warnings.catch_warnings():
            ignore_harmless_warnings()
            yield
    finally:
        for name in set(os.environ) - variables:
            if name.startswith(_SET_BY_LIBRARIES):
                del os.environ[name]
