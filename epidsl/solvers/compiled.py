"""Keeps JAX's compiled programs between runs.

JAX's own store writes a file in place and never writes it again, so an entry that a killed run cut short costs a compilation
for ever. Its size limit takes a lock for every read, and stops all writing once one of its time stamps is lost.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import jax
from jax._src import compilation_cache, config
from jax._src.compilation_cache_interface import CacheInterface

from epidsl.common.folders import CacheFiles, cache_folder
from epidsl.common.threads import SharedContext

_MOST_BYTES = 250 * 10**6


class _Programs(CacheFiles, CacheInterface):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, _MOST_BYTES)
        self._path = folder


@cache
def _store() -> _Programs | None:
    folder = cache_folder("compiled")
    return _Programs(folder) if folder else None


@SharedContext
@contextmanager
def _store_in_use() -> Iterator[None]:
    # JAX has no public way to name a store. pyproject.toml holds it to one minor version, and a test shows that this works.
    before = compilation_cache._cache
    compilation_cache._cache = _store()
    try:
        yield
    finally:
        compilation_cache._cache = before


@contextmanager
def keeping_compiled_programs() -> Iterator[None]:
    """Inside, JAX loads and stores programs in epidsl's cache, unless the process has given it a cache of its own."""
    if jax.config.values["jax_compilation_cache_dir"] is not None or _store() is None:
        yield
        return
    # The default threshold would store nothing this small. The setting holds for this thread only.
    with _store_in_use, config.persistent_cache_min_compile_time_secs(0):
        yield
