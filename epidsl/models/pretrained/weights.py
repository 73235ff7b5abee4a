"""Finds, hashes and fetches pretrained weights. Only `fetch` uses the network."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from epidsl.common.diagnostics import Code, Span, fault
from epidsl.language.access import Access
from epidsl.language.ir.base import options
from epidsl.language.ir.chronos import HUB_NAME, Chronos
from epidsl.language.ir.kinds import ModelNode, TableNode

FILES = ("config.json", "model.safetensors")
"""All that is fetched or loaded. Other formats of weights are pickles, which can run code."""


def _require_extra(place: Span | None) -> None:
    if find_spec("chronos") is None:
        raise fault(Code.SYSTEM, "`chronos` needs the extra `pretrained`", place, 'run `pip install ".[pretrained]"`')


def fetch(name: str) -> Path:
    """Downloads a model into the hub's own cache, and gives its folder."""
    if not HUB_NAME.fullmatch(name):
        raise fault(Code.BAD_VALUE, f"{name} is not the name of a Chronos model", None, "try amazon/chronos-2")
    _require_extra(None)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=list(FILES)))
    except Exception as error:
        # The hub's client raises its own errors, and those of whichever HTTP library it uses.
        message = f"cannot fetch {name}: {str(error).strip().partition(chr(10))[0]}"
        raise fault(Code.SYSTEM, message, None, "check the name and the connection") from None


def folder_of(node: Chronos) -> Path:
    """A folder's path starts at the file that names it."""
    place = node.place_of("weights")
    if not HUB_NAME.fullmatch(node.weights):
        return Path(place.file if place else "").parent / node.weights
    _require_extra(place)
    from huggingface_hub import try_to_load_from_cache

    found = [try_to_load_from_cache(node.weights, name) for name in FILES]
    if not all(isinstance(path, str) for path in found):
        raise fault(Code.UNREADABLE_DATA, f"{node.weights} has not been fetched", place, f"run `epidsl fetch {node.weights}`")
    return Path(str(found[0])).parent


def pinned(models: Iterable[ModelNode], access: Access) -> dict[str, str]:
    """The SHA-256 of each file of weights that these models use, by name. Raises if one cannot be used."""
    hashes = {}
    for tuned in (node for model in models for node in model.walk(Chronos, TableNode)):
        for node in (tuned.replaced(weights=weights) for weights in options(tuned.weights)):
            folder, place = folder_of(node), node.place_of("weights")
            for file in FILES:
                name, path = f"{node.weights}/{file}", folder / file
                if not HUB_NAME.fullmatch(node.weights):
                    access.require(path, name, place)
                try:
                    hashes[name] = file_hash(path)
                except OSError as error:
                    hint = f"name a model, as in amazon/chronos-2, or a folder with {' and '.join(FILES)}"
                    raise fault(Code.UNREADABLE_DATA, f"cannot read {name}: {error.strerror}", place, hint) from None
            _require_extra(place)
    return hashes


def file_hash(path: Path) -> str:
    status = path.stat()
    return _hash(path.resolve(), status.st_size, status.st_mtime_ns)


@cache
def _hash(path: Path, size: int, modified: int) -> str:
    """A large file is read again only if its size or time has changed."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
