"""The base of everything that users write in YAML."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import pydantic

from tff_health.errors import UserError

Section = TypeVar("Section", bound="Strict")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or all of them."""
    known = list(known)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."


class Strict(pydantic.BaseModel):
    """Immutable settings that refuse a key they do not know."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(values, Mapping) and (unknown := [key for key in values if key not in known]):
            raise ValueError(f"unknown key '{unknown[0]}'. {suggestion(str(unknown[0]), known)}")
        return values

    @classmethod
    def parse(cls: type[Section], values: Mapping[str, Any], *, under: str = "") -> Section:
        """Checks `values`, which the config holds under the key `under`."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(str(part) for part in (under, *problem["loc"]) if part != "")
            reason = problem["msg"].removeprefix("Value error, ")
            raise UserError(f"config: {key + ': ' if key else ''}{reason}") from None


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` on top. Mappings merge key by key; anything else is replaced."""
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result


def flattened(values: Mapping[str, Any], under: str = "") -> dict[str, Any]:
    """By dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{under}{key}.") if isinstance(value, Mapping) else {f"{under}{key}": value}
    return flat
