"""Options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

Flag = Annotated[bool, Parameter(negative=())]
Repeatable = Annotated[list[str] | None, Parameter(negative=())]
Allow = Annotated[list[Path] | None, Parameter(negative=(), help="A folder that the spec may read besides its project.")]
Overrides = Annotated[list[str] | None, Parameter(negative=(), help="Override a param, as name=value.")]
Jobs = Annotated[
    int | None,
    Parameter(validator=validators.Number(gte=1, lte=4096), help="The number of threads. By default, one for each core."),
]
