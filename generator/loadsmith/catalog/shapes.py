"""Turns plain data into a definition, or into problems that say how to mend its shape."""

import copy
import re
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from loadsmith.errors import nearest, suggest
from loadsmith.model.definitions import keys_of
from loadsmith.model.problems import Problem, Ref, Trail

Kind = TypeVar("Kind", bound=BaseModel)

# Stand-ins for faulty values on which no other check depends, so that the rest is checked in the same run.
_STAND_INS = {"schedule": "@daily"} | dict.fromkeys(
    ("cutoff", "timezone", "deadline", "retries", "max_parallel", "timeout")
)
_EXAMPLES = {
    "row_count": "{min: 1, max: 1000}",
    "references": "{customer_id: dw.customer}",
    "accepted": "{status: [open, paid]}",
}
_EXPECTED = {
    "string_type": "one text, not a list or a mapping. If the text starts with { or [, quote it",
    "tuple_type": "a list, as in [a, b]",
    "dict_type": "a mapping, with a `name: value` on each line",
    "model_type": "a mapping, with a `name: value` on each line",
    "int_parsing": "a whole number",
    "bool_parsing": "true or false",
}


def read_shape(kind: type[Kind], data: Any, ref: Ref | None = None) -> tuple[Kind | None, list[Problem]]:
    """With problems, the object is the best guess at what was meant, and serves only to find more of them."""
    problems: list[Problem] = []
    while True:
        try:
            return kind.model_validate(data), problems
        except ValidationError as failure:
            errors = failure.errors()
        data = copy.deepcopy(data)
        # A misspelt key is also a missing one, and the keys under it have not been looked at yet.
        errors = [error for error in errors if error["type"] == "extra_forbidden"] or errors
        are_mended = [_mend(kind, data, error, ref, problems) for error in errors]
        if not all(are_mended):
            return None, problems


def _mend(kind: type[BaseModel], data: Any, error: ErrorDetails, ref: Ref | None, problems: list[Problem]) -> bool:
    """Reports one error. Returns whether the data could be changed to what was probably meant."""
    trail: Trail = tuple(step for step in error["loc"] if step != "[key]")
    key = next((step for step in reversed(trail) if isinstance(step, str)), "")
    holder = _at(data, trail[:-1])
    message, is_mended = "", False
    if error["type"] == "extra_forbidden":
        known = keys_of(_kind_at(kind, trail[:-1]))
        message, is_mended = f"{key} is not a key here. {suggest(key, known, limit=20)}", True
        value, meant = holder.pop(key), nearest(key, known)
        if meant:
            holder.setdefault(meant, value)
    elif error["type"] == "missing":
        message = f"{key} is missing. Add it."
    elif error["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        message = f"{key} can't be {error['input']}. {suggest(str(error['input']), choices)}"
        if meant := nearest(str(error["input"]), choices):
            holder[key], is_mended = meant, True
    elif error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    elif key in _EXAMPLES and error["type"] in ("dict_type", "model_type"):
        message = f"{key} must be a mapping, as in {key}: {_EXAMPLES[key]}."
    elif error["type"] == "string_type" and error["input"] is None:
        message = f"{key} has an empty value. Remove it, or quote it if it is meant as text."
    elif error["type"] in _EXPECTED:
        message = f"{key or 'This'} must be {_EXPECTED[error['type']]}."
    else:
        message = f"{key} is not valid. {error['msg'].replace('Input should', 'It must')}."
    problems.append(Problem(message, ref, trail))
    if not is_mended and len(trail) == 1 and key in _STAND_INS:
        holder[key], is_mended = _STAND_INS[key], True
    return is_mended


def _at(data: Any, trail: Trail) -> Any:
    for step in trail:
        # A list of one may be written as that one.
        if not (isinstance(step, int) and isinstance(data, dict | str)):
            data = data[step]
    return data


def _kind_at(kind: type[BaseModel], trail: Trail) -> type[BaseModel]:
    is_entry_name = False
    for step in trail:
        if isinstance(step, str) and not is_entry_name:
            annotation = keys_of(kind)[step].annotation
            kind, is_entry_name = (_kind_in(annotation) or kind, getattr(annotation, "__origin__", None) is dict)
        else:
            is_entry_name = False
    return kind


def _kind_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_kind_in, get_args(annotation))), None)
