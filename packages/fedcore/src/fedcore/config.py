"""Frozen configs, and grids of them from options or a TOML file."""

import difflib
import itertools
import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fedcore.errors import InputError

MAX_RUNS = 100_000


def option_name(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _canonical_name(value: object) -> object:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


AnySpelling = BeforeValidator(_canonical_name)
Name = Annotated[str, AnySpelling, Field(pattern=r"^[a-z0-9][a-z0-9.-]*$")]


class RunConfig(BaseModel):
    """The settings that both toolkits have. Each field is an option and a TOML key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    # Settings whose one value may hold a comma or be a list: never an axis of a grid.
    single_valued: ClassVar[frozenset[str]] = frozenset()

    seed: int = Field(0, ge=0, lt=2**32, description="Decides every random draw of the run.")
    device: Annotated[Literal["auto", "cpu", "cuda"], AnySpelling] = Field(
        "auto", description="auto, cpu or cuda."
    )
    precision: Annotated[Literal["auto", "float32", "bfloat16"], AnySpelling] = Field(
        "auto", description="float32, bfloat16, or auto: bfloat16 on a CPU that has it natively."
    )

    @classmethod
    def grid(cls, **settings: Any) -> list[Self]:
        """One config for each combination of the settings that are lists or comma lists.

        >>> [(c.device, c.seed) for c in RunConfig.grid(device="cpu", seed="1,3-4")]
        [('cpu', 1), ('cpu', 3), ('cpu', 4)]
        """
        axes = {name: cls._axis(name, value) for name, value in settings.items()}
        if (size := math.prod(map(len, axes.values()))) > MAX_RUNS:
            raise InputError(f"The grid has {size:,} runs; the limit is {MAX_RUNS:,}. Split it.")
        points = (
            dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())
        )
        try:
            return [cls(**point) for point in points]
        except ValidationError as error:
            raise InputError(_explain(error)) from None

    @classmethod
    def _axis(cls, name: str, value: Any) -> list[Any]:
        if name not in cls.model_fields:
            close = difflib.get_close_matches(name, cls.model_fields, n=1)
            fix = f"Did you mean {close[0]!r}?" if close else "--help lists the settings."
            raise InputError(f"Unknown setting {name!r}. {fix}")
        if name in cls.single_valued or not isinstance(value, str | list | tuple | range):
            return [value]
        if isinstance(value, str):
            value = [part.strip() for part in value.split(",") if part.strip()]
        values = [s for part in value for s in _seeds(part)] if name == "seed" else list(value)
        if not values:
            raise InputError(f"{option_name(name)} is empty. Give at least one value.")
        return values

    def identity(self) -> dict[str, Any]:
        """The settings that decide the result, as JSON values."""
        return self.model_dump(mode="json")


def _seeds(part: Any) -> Iterable[Any]:
    if not (span := re.fullmatch(r"(\d+)-(\d+)", str(part))):
        return [part]
    first, last = int(span[1]), int(span[2])
    if not 0 <= last - first < MAX_RUNS:
        raise InputError(f"--seeds {part}: a range must rise, by less than {MAX_RUNS:,}.")
    return range(first, last + 1)


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    reason = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return reason
    return f"{option_name(str(problem['loc'][0]))} {problem['input']!r}: {reason}"


def read_settings(path: Path) -> dict[str, Any]:
    """The keys of a TOML file, spelled as field names. `case` has its `[[case]]` tables."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read {path} as UTF-8 TOML: {error}") from None
    settings = _as_fields(table, path)
    if (cases := settings.get("case")) is None:
        return settings
    if not (cases and isinstance(cases, list) and all(isinstance(case, dict) for case in cases)):
        raise InputError(f"{path}: start each case with a line [[case]].")
    return settings | {"case": [_as_fields(case, path) for case in cases]}


def _as_fields(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        name = "seed" if name == "seeds" else name
        if name in settings:
            raise InputError(f"{path} sets {name!r} twice. Keep one spelling.")
        settings[name] = value
    return settings


def choose[T](setting: str, name: str, built_in: Mapping[str, T], own: Mapping[str, T]) -> T:
    """Look `name` up among our choices for a setting and the user's own extensions."""
    own = {str(_canonical_name(key)): value for key, value in own.items()}
    if name in built_in and name in own:
        raise InputError(f"The extension {name!r} has a built-in's name. Rename it.")
    if name not in (choices := {**built_in, **own}):
        raise InputError(f"{option_name(setting)} {name!r}: choose from {', '.join(choices)}.")
    return choices[name]
