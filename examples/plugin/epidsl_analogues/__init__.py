"""Adds the model `analogues` to epidsl. Every command imports this module, so the numerical code is in another."""

from epidsl.plugin import Count, ModelNode, Traits


class Analogues(ModelNode):
    """Finds the stretches of a series' past that are most like its newest values, and forecasts what followed them."""

    op = "analogues"
    equation = "y[t+h] = y[t] + mean(y[s+h] - y[s]), over the times s whose last `window` values are nearest to those at t"
    implementation = "epidsl_analogues.model:AnalogueModel"

    window: Count = 4
    """The number of values in a stretch."""
    neighbours: Count = 3
    """The number of stretches to average."""

    def own_traits(self) -> Traits:
        # `costly` has its fits kept in the cache.
        return Traits(scope="series", costly=True)
