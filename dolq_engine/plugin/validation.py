"""From loose values to a checked model, with errors that a user can act on."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from dolq_engine.errors import InputError, unknown


def validate[Model: BaseModel](
    model: type[Model], values: Mapping[str, Any], prefix: str = ""
) -> Model:
    """Raises `InputError` for the first bad value. `prefix` goes before each key in it."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise _explain(model, error.errors()[0], prefix) from None


def _explain(model: type[BaseModel], problem: Mapping[str, Any], prefix: str) -> InputError:
    path = [part for part in problem["loc"] if isinstance(part, str)]
    key = prefix + ".".join(path)
    if problem["type"] == "extra_forbidden":
        for part in path[:-1]:
            if field := model.model_fields.get(part):
                model = next(_models(field.annotation), model)
        stem = key.removesuffix(path[-1])
        return unknown("setting", key, (stem + name for name in model.model_fields))
    if problem["type"] == "missing":
        return InputError(f"The setting {key} is needed. Give it with --set {key}=VALUE.")
    if isinstance(own := problem.get("ctx", {}).get("error"), InputError):
        return own
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    # A validator words its own complaint, and the value that it refused may be a secret.
    shown = "" if problem["type"] == "value_error" else f" {problem['input']!r:.80}"
    subject = f"Bad value{shown} for {key.rstrip('.')}" if key else "Bad settings"
    return InputError(f"{subject}: {reason[0].lower()}{reason[1:]}.")


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    """The models that a type such as `dict[str, Model] | None` holds."""
    for argument in get_args(annotation):
        yield from _models(argument)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
