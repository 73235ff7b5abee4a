"""What a fit has learned, as typed and versioned data, and its one stored form: JSON and arrays, with no pickle."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, cast, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, SkipValidation, ValidationInfo, model_validator

_ARRAY, _VERSION = "$array", "$version"


class NewerState(Exception):
    """A later version of the code wrote this state."""


class State(BaseModel):
    """Fields may be NumPy arrays, numbers, text, None, other states, dataclasses, and lists and dicts of these."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, protected_namespaces=())

    version: ClassVar[int] = 1
    """Raise it whenever the fields change, and extend `migrated`. Version 0 is what epidsl 0.1.0 stored."""

    @classmethod
    def migrated(cls, stored: dict[str, Any], version: int) -> dict[str, Any]:
        """Today's fields, from those that an earlier `version` stored."""
        return stored

    @classmethod
    def load(cls, stored: object) -> Self:
        """From what `decode` gives. Raises ValueError if that is no such state."""
        return cls.model_validate(stored, context={"stored": True})

    @model_validator(mode="before")
    @classmethod
    def _up_to_date(cls, given: object, info: ValidationInfo) -> object:
        if not (info.context and isinstance(given, dict)):
            return given
        stored = dict(given)
        version = stored.pop(_VERSION, 0)
        if not isinstance(version, int):
            raise ValueError("a state's version is a whole number")
        if version > cls.version:
            raise NewerState(f"its {cls.__name__} is version {version}, and the installed code reads up to version {cls.version}")
        return stored if version == cls.version else cls.migrated(stored, version)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


Nested = Annotated[State, SkipValidation]
"""A member's state, of a type that only the member knows. `load` leaves it as stored, for that member to `restore`."""
S = TypeVar("S", bound=State)


class Stateful(Generic[S]):
    """Something that is fitted. The class of its state is the one among its base's type arguments, as in `Base[.., MyState]`."""

    state_type: ClassVar[type[State]] = State

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for argument in (argument for base in cls.__dict__.get("__orig_bases__", ()) for argument in get_args(base)):
            if isinstance(argument, type) and issubclass(argument, State):
                cls.state_type = argument

    def restore(self, stored: object) -> S:
        """The state that was stored, by this version or an earlier one."""
        return cast(S, self.state_type.load(stored))


def encode(state: object) -> tuple[Any, dict[str, np.ndarray]]:
    """JSON with references to slices of a few flat arrays, one for each type of number, and those arrays."""
    pools: dict[str, list[np.ndarray]] = {}
    sizes: dict[str, int] = {}

    def reference(array: np.ndarray) -> dict[str, object]:
        name = array.dtype.name
        first = sizes.get(name, 0)
        pools.setdefault(name, []).append(array.reshape(-1))
        sizes[name] = first + array.size
        return {_ARRAY: name, "first": first, "shape": list(array.shape)}

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            return reference(value)
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float):
            # JSON has no word for NaN or infinity.
            return value if math.isfinite(value) else reference(np.asarray(value))
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, State):
            return {_VERSION: value.version} | {name: plain(item) for name, item in vars(value).items()}
        if is_dataclass(value):
            return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
        raise TypeError(f"a state cannot hold a {type(value).__name__}")

    return plain(state), {name: np.concatenate(parts) for name, parts in pools.items()}


def decode(plain: Any, pools: Mapping[str, np.ndarray]) -> Any:
    """What `encode` was given, with a dict for each state and dataclass."""
    if isinstance(plain, list):
        return [decode(item, pools) for item in plain]
    if not isinstance(plain, dict):
        return plain
    if _ARRAY not in plain:
        return {key: decode(item, pools) for key, item in plain.items()}
    match plain:
        case {"$array": str(name), "first": int(first), "shape": list(shape)} if all(isinstance(size, int) for size in shape):
            return pools[name][first : first + math.prod(shape)].reshape(shape).copy()[()]
    raise ValueError("a reference to an array is malformed")
