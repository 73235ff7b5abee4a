"""A language and compiler for disease-forecasting studies."""

from epidsl.api import CheckResult, Results, check, predict, run
from epidsl.common.diagnostics import SpecError

__all__ = ["CheckResult", "Results", "SpecError", "check", "predict", "run"]
__version__ = "0.1.0"
