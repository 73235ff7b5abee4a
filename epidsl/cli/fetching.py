"""The `fetch` command."""

from __future__ import annotations

from epidsl.cli import Status
from epidsl.common.printable import printable


def fetch(model: str = "amazon/chronos-2", /) -> int:
    """Download a pretrained model's weights from the Hugging Face hub, for `chronos()`.

    Parameters
    ----------
    model
        A Chronos model's name, such as amazon/chronos-bolt-tiny.
    """
    from epidsl.models.pretrained.weights import fetch as fetched

    print(f"{printable(model)} is in {fetched(model)}")
    return Status.DONE
