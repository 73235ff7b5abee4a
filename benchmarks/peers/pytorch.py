"""PyTorch's LSTM, with one thread for each fit, and the same schedule and clipping."""

from __future__ import annotations

import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch._dynamo  # An optimizer imports this on first use, which is not fitting time.

from benchmarks.sequences import BATCH, EPOCHS, RATE, ROWS, SEEDS


def _fit(windows: np.ndarray, targets: np.ndarray, seed: int) -> np.ndarray:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    x, y, steps = torch.tensor(windows).float()[..., None], torch.tensor(targets).float(), EPOCHS * ROWS // BATCH
    lstm, head = torch.nn.LSTM(1, 32, batch_first=True), torch.nn.Linear(32, 1)
    weights = [*lstm.parameters(), *head.parameters()]
    adam = torch.optim.Adam(weights, RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        adam, lambda n: min((n + 0.5) / steps / 0.05, 0.5 + math.cos(math.pi * n / steps) / 2)
    )
    for rows in torch.randint(ROWS, (steps, BATCH)):
        adam.zero_grad()
        torch.nn.functional.mse_loss(head(lstm(x[rows])[0][:, -1])[:, 0], y[rows]).backward()
        torch.nn.utils.clip_grad_norm_(weights, 5)
        adam.step()
        schedule.step()
    return head(lstm(x)[0][:, -1])[:, 0].detach().numpy()


def _error(window: int, folder: Path) -> float:
    rows = pd.read_csv(folder / "sequence.csv")
    x, y = ((values - values.mean()) / values.std() for values in (rows.x.to_numpy(), rows.y.to_numpy()))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, (window - 1, 0), "edge"), window).copy()
    with ProcessPoolExecutor(2) as pool:
        predicted = np.median(list(pool.map(partial(_fit, windows, y), range(SEEDS))), axis=0)
    return float(np.sqrt(np.mean((predicted - y) ** 2)) * rows.y.to_numpy().std())


short = partial(_error, 12)
long = partial(_error, 52)
