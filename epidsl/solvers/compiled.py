"""Keeps JAX's compiled programs between runs.

JAX's own store writes a file in place and never writes it again, so an entry that a killed run cut short costs a compilation
for ever. Its size limit takes a lock for every read, and stops all writing once one of its time stamps is lost.
"""

from __future__ import annotations

import warnings
from pathlib import Path

import jax
from jax._src import compilation_cache
from jax._src.compilation_cache_interface import CacheInterface

from epidsl.common.folders import CacheFiles, cache_folder

_MOST_BYTES = 250 * 10**6


class _Programs(CacheFiles, CacheInterface):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, _MOST_BYTES)
        self._path = folder


def keep_compiled_programs() -> None:
    """Unless this process has a compilation cache of its own."""
    if jax.config.values["jax_compilation_cache_dir"] is not None or not (folder := cache_folder("compiled")):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    # The default threshold would store nothing this small.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # JAX has no public way to name a store. pyproject.toml holds it to one minor version, and a test shows that this works.
    compilation_cache._cache, compilation_cache._cache_initialized = _Programs(folder), True
    # A program that JAX cannot load, such as one for another processor, is compiled and stored again.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
