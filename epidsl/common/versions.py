"""The versions that a result depends on."""

from __future__ import annotations

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

from epidsl import __version__

_NUMERICAL = ("jax", "jaxlib", "numpy", "optax", "pandas", "pyvrp", "scikit-learn", "scipy", "statsmodels")
_READERS = ("chardet", "epiweeks", "google-re2", "pyarrow", "python-calamine")
"""They turn a file's bytes into text, numbers and dates."""
_LIBRARIES = sorted((*_NUMERICAL, *_READERS))


@cache
def versions() -> dict[str, str]:
    return {"epidsl": __version__, "python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


@cache
def build_digest() -> str:
    """Changes with any version, and with any edit to epidsl's own source."""
    digest = hashlib.blake2b(repr((versions(), platform.machine())).encode(), digest_size=16)
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
