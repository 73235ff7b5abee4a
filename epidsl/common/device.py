"""Which device the fits of this run use, kept apart from JAX so that choosing one imports nothing."""

from contextvars import ContextVar
from typing import Literal

Device = Literal["cpu", "gpu"]

device: ContextVar[Device] = ContextVar("device", default="cpu")
