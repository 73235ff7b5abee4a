"""Sizes past which input is refused at once, before it can exhaust time or memory."""

from epidsl.common.diagnostics import Code, Span, fault

SPEC_BYTES = 10**6
EXPANDED_SPEC_BYTES = 5 * 10**6
STUDIES = 10**3
NESTING = 100
USE_DEPTH = 32
EXPRESSION_PARTS = 5 * 10**4
EXPANDED_NESTING = 150
EXPANDED_NODES = 3 * 10**6
EXPANDED_OPERATIONS = 2 * 10**4
RANGE_ITEMS = 10**6
TABLE_CELLS = 5 * 10**8
DATA_BYTES = 10**10
WORKBOOK_BYTES = 2 * 10**9
MEMORY_BYTES = 64 * 10**9
TUNE_COMBINATIONS = 10**4
SWEEP_VALUES = 10**3
FITS = 10**7
LEVENBERG_WEIGHTS = 10**4
NETWORK_WEIGHTS = 10**7
EQUATIONS = 500
UNKNOWNS = 500
HORIZON = 10**4
ROUTE_SITES = 10**4


def require_within(amount: float, limit: int, what: str, span: Span | None, hint: str | None = None) -> None:
    """`what` names the unit, as in "items in a listed range"."""
    if amount > limit:
        shown = f"{amount:,.0f}" if amount < 10**18 else "more than 10^18"
        raise fault(Code.LIMIT, f"{shown} {what}: the limit is {limit:,}", span, hint)
