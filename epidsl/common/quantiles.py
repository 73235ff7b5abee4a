"""What result tables call a quantile."""


def quantile_column(level: float) -> str:
    """As in `q0.025`. Ten digits hide the rounding error of a level such as 1 - 0.975."""
    return f"q{level:.10g}"
