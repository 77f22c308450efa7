"""GitHub's OpenAPI description, as githubkit generates Python from it: one method an operation."""

import datetime as dates
import functools
import importlib
import re
import typing
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from tests.support.npm import npm_json

PACKAGE = "githubkit_schemas.v2022_11_28"
# The description often leaves these out: a bad token, a missing permission, a repository out of sight.
_ANYWHERE = {401, 403, 404}


@dataclass(frozen=True)
class Operation:
    parameters: dict
    body: object
    reply: object
    errors: dict
    statuses: list | None

    def check_request(self, query, body):
        for name, value in query.items():
            assert name in self.parameters, f"no such query parameter: {name}"
            _adapter(self.parameters[name]).validate_python(value)
        if self.body:
            _check(self.body, body or b"null")
        else:
            assert not body, "this operation takes no body"

    def check_reply(self, status, body):
        assert not self.statuses or status in {*self.statuses, *_ANYWHERE}, f"no such status: {status}"
        _check(self.reply if status < 300 else self.errors.get(status, _model("BasicError")), body)


@functools.cache
def operation(route):
    """`route` is such as "GET /repos/{owner}/{repo}"."""
    for source in _sources():
        if (at := source.find(f"\n        {route}\n")) >= 0:
            signature = source[source.rindex("    def ", 0, at) : at]
            code = source[at : source.index("async def ", at)]
            break
    else:
        raise AssertionError(f"GitHub has no {route}")
    query = "".join(re.findall(r"params = \{(.*?)\}", code, re.DOTALL))
    parameters = {
        name: _type(re.search(rf"\b{variable}: (.*?)(?: = UNSET)?,\n {{8}}\w+:", signature, re.DOTALL)[1])
        for name, variable in re.findall(r'"(\w+)": (\w+)', query)
    }
    body = re.search(r"type_validate_python\((.*?),\s*json,?\s*\)", code, re.DOTALL)
    reply = re.search(r"response_model=(.*?),\n {12}(?=\w)|response_model=(.*?),\n {8}\)", code, re.DOTALL)
    errors = {int(status): _model(name) for status, name in re.findall(r'"(\d{3})": (\w+),', code)}
    forms = body and _type(body[1]), reply and _type(reply[1] or reply[2])
    return Operation(parameters, *forms, errors, statuses() and statuses()[route])


@functools.cache
def statuses():
    """By route. githubkit drops that of a success, so they come from the description. None without npm."""

    def keep(description):
        return {
            f"{verb.upper()} {path}": [int(status) for status in details["responses"]]
            for path, verbs in description["paths"].items()
            for verb, details in verbs.items()
        }

    return npm_json("@octokit/openapi@24.0.0", "generated/api.github.com.json", keep)


def completed(kind, value):
    """`value` with a blank for each required field that it lacks. Nothing is corrected or dropped."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        useful = [a for a in arguments if a is not type(None) and typing.get_origin(a) is not typing.Literal]
        if value is ... and type(None) in arguments:
            return None
        if isinstance(value, dict):  # the form that knows most of these fields
            useful.sort(key=lambda form: -len(value.keys() & getattr(form, "model_fields", {}).keys()))
        return completed(useful[0], value) if useful and value is not None else value
    if origin is list:
        return [] if value is ... else [completed(arguments[0], item) for item in value]
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        given = {} if value is ... else value
        fields = {field.alias or name: field for name, field in kind.model_fields.items()}
        return given | {
            name: completed(field.annotation, given.get(name, ...))
            for name, field in fields.items()
            if field.is_required() or name in given
        }
    if value is not ...:
        return value
    return (
        arguments[0]
        if origin is typing.Literal
        else "2020-01-01T00:00:00Z"
        if kind is dates.datetime
        else kind()
    )


def _check(kind, body):
    try:
        _adapter(kind).validate_json(body, strict=True, extra="forbid")
    except ValidationError as error:
        # An App's permissions and a delivery's payload are open objects, which the models take for closed.
        open_objects = ("permissions",), ("request", "payload")
        if any(e["type"] != "extra_forbidden" or e["loc"][:-1] not in open_objects for e in error.errors()):
            raise


@functools.cache
def _adapter(kind):
    return TypeAdapter(kind)


@functools.cache
def _sources():
    folder = Path(importlib.import_module(PACKAGE).__file__).parent / "rest"
    return [path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.py"))]


def _model(name):
    return getattr(importlib.import_module(f"{PACKAGE}.models"), name)


def _type(annotation):
    names = {"Union": typing.Union, "Literal": typing.Literal, "Missing": typing.Optional, "_dt": dates}
    models = set(re.findall(r"\b[A-Z]\w+", re.sub(r'".*?"', "", annotation))) - {*names, "None"}
    return eval(f"({annotation})", names | {name: _model(name) for name in models})
