"""The weights that `primed` starts from. `python -m epidsl.models.primed.priming` makes them again, in about a minute.

Run it after any change to the simulations, the features or the network.
"""

from __future__ import annotations

import numpy as np

from epidsl.models.primed.network import WEIGHTS_FILE, starting_weights, trained
from epidsl.models.primed.simulating import simulated_examples

_CYCLES = (None, 7, 12, 52.18, None, 7, 12, 52.18, 4, 26)


def prime() -> None:
    examples = simulated_examples(panels=3000, cycles=_CYCLES, horizon=30, seed=1)
    start = starting_weights(examples.x.shape[1], hidden=64, seed=1)
    np.savez(WEIGHTS_FILE, allow_pickle=False, **trained(start, [(examples, 512)], steps=12_000, rate=0.003, seed=1))


if __name__ == "__main__":
    prime()
