import numpy as np

from epidsl.views.history import History


def view_of(values, horizon=1, inputs=None, period=None):
    """A forecast's view of one series, or of a row for each."""
    y, inputs = np.atleast_2d(np.asarray(values, float)), inputs or {}
    phase = np.arange(y.shape[1] + horizon) % period / period if period else None
    columns = {name: np.atleast_2d(np.asarray(column, float)) for name, column in inputs.items()}
    keys = tuple(map(str, range(len(y))))
    known = frozenset(inputs)
    return History(
        targets=("y",), target=y[..., None], keys=keys, inputs=columns, known=known, period=period, phase=phase, horizon=horizon
    )
