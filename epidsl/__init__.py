"""A language and compiler for disease-forecasting studies."""

from epidsl.api import Results, run
from epidsl.common.diagnostics import SpecError

__all__ = ["Results", "SpecError", "run"]
__version__ = "0.1.0"
