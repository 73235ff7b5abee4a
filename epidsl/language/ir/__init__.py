"""The whole vocabulary as frozen pydantic nodes, with defaults, limits and the words that document them."""

# Operations are found as subclasses, so every module that defines one is imported here.
from epidsl.language.ir import goals, inputs, models, optimize, route, survey, tables, training, transforms, warp

__all__ = ["goals", "inputs", "models", "optimize", "route", "survey", "tables", "training", "transforms", "warp"]
