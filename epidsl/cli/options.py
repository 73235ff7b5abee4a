"""Options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Repeatable = Annotated[list[str] | None, Parameter(negative=())]
Allow = Annotated[list[Path] | None, Parameter(negative=(), help="A folder that the spec may read besides its project.")]
