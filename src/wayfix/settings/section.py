"""What all sections share: strict validation, and errors of one line."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from wayfix.console import notices
from wayfix.core.text import decoded
from wayfix.errors import InputError, reading, way_out, within_limit
from wayfix.typedefs import FilePath

M = TypeVar("M", bound=BaseModel)
MAX_DOCUMENT_BYTES = 2**24
Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
"""Metres in a map's frame, with room for any projection of the Earth."""
Offset = Annotated[float, Field(ge=-100, le=100)]
"""Metres from a vehicle's base, with room for a ship."""


class Section(BaseModel):
    """A table of a TOML file. The docstring under a field is its description, and ends with its unit."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
    RETIRED: ClassVar[Mapping[str, object]] = {}
    """Keys that stored files may hold and that nothing reads, each with the default that those files spell out."""

    @model_validator(mode="before")
    @classmethod
    def _without_retired(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for key, default in cls.RETIRED.items():
            if values.get(key, default) != default:
                notices.warning(f"The setting {key} has no effect: the estimator finds this for itself.")
        return {key: value for key, value in values.items() if key not in cls.RETIRED}


def read_document(path: FilePath) -> bytes:
    """A small file that is parsed whole, such as settings. A log given in its place must not fill the memory."""
    with reading(path), Path(path).open("rb") as stream:
        content = stream.read(MAX_DOCUMENT_BYTES + 1)
        within_limit(
            f"{path}: bytes in this kind of file", max(len(content), Path(path).stat().st_size), MAX_DOCUMENT_BYTES
        )
    return content


def read_toml(path: FilePath) -> dict[str, Any]:
    """The tables of a TOML file."""
    with reading(path, RecursionError):
        try:
            return tomllib.loads(decoded(read_document(path), path).replace("\r\n", "\n").replace("\r", "\n"))
        except tomllib.TOMLDecodeError as fault:
            raise InputError(f"{path}: this is not valid TOML. {fault}") from None


def read_yaml(path: FilePath) -> Any:
    """The content of a YAML file."""
    import yaml

    with reading(path, yaml.YAMLError, RecursionError):
        try:
            return yaml.safe_load(decoded(read_document(path), path))
        except yaml.MarkedYAMLError as fault:
            line = f", line {fault.problem_mark.line + 1}" if fault.problem_mark else ""
            raise InputError(f"{path}{line}: this is not valid YAML; {fault.problem}") from None


def validated(model: type[M], values: Mapping[str, Any], source: object) -> M:
    """`values` as a `model`, or an InputError that names `source` and the first bad key."""
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        fault = failure.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            known = _keys_beside(model, fault["loc"][:-1])
            raise InputError(f"{source}: unknown setting {key}; {way_out(str(fault['loc'][-1]), known)}") from None
        cause = fault["msg"].removeprefix("Value error, ")
        given = "" if isinstance(fault["input"], dict) else f" (got {fault['input']!r:.60})"
        raise InputError(f"{source}: {key + ': ' if key else ''}{cause[0].lower()}{cause[1:]}{given}") from None


def _keys_beside(model: type[BaseModel], place: tuple[int | str, ...]) -> list[str]:
    for step in place:
        if isinstance(step, str) and step in model.model_fields:
            model = _table_in(model.model_fields[step].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _table_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)
