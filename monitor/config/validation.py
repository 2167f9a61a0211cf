"""Checks settings against their declared types. An error names the key, its value, and what is allowed."""

import re
import reprlib
from typing import Any

import msgspec
from msgspec import inspect as info

from monitor.config.root import Config
from monitor.config.values import Secret
from monitor.wording import did_you_mean

_PLAIN = {info.StrType: "text", info.BoolType: "true or false", info.DictType: "a mapping"}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def match_choices(value: Any, kind: info.Type | None = None) -> Any:
    """The settings with each value from a fixed list, such as `format: JSON`, in that list's own letter case."""
    kind = kind or info.type_info(Config)
    if isinstance(value, list):
        return [match_choices(item, _step(kind, value, "")) for item in value]
    if isinstance(value, dict) and (section := _section(kind, value)):
        if section.tag_field and section.tag_field in value:
            tag = match_choices(value[section.tag_field], _step(kind, value, section.tag_field))
            value = value | {section.tag_field: tag}
        known = _keys(kind, value)
        return {k: match_choices(v, _step(kind, value, k)) if k in known else v for k, v in value.items()}
    choices = (choice for option in _options(kind) for choice in getattr(option, "values", ()))
    return next(
        (choice for choice in choices if isinstance(value, str) and str(choice).lower() == value.lower()), value
    )


def describe_error(error: msgspec.ValidationError, raw: dict[str, Any]) -> str:
    problem, _, place = str(error).partition(" - at ")
    key = re.sub(r"^(`key` in )?`\$\.?|`$", "", place)
    kind, value = _follow(key, raw)
    where = f"`{key}`" if key else "the config"
    if field := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem, re.DOTALL):
        name, known = f"{key}.{field[2]}".lstrip("."), _keys(kind, value)
        if field[1].startswith("missing"):
            return f"the config needs `{name}`: {_allowed(_step(kind, value, field[2]))}"
        hint = did_you_mean(field[2], known, "`{}`".format)
        return f"unknown config key `{name}`.{hint} The keys of {where} are: {', '.join(known)}"
    if place.startswith("`key`"):
        return f"the keys of {where} must be text"
    if isinstance(value, dict) and _section(kind, value):
        return f"in {where}: {problem}"
    # A misplaced section may hold a password.
    parts = value if isinstance(value, list) else [value]
    nested = any(isinstance(part, dict | list) for part in parts)
    hidden = nested or any(getattr(option, "cls", None) is Secret for option in _options(kind))
    shown = "not valid" if hidden else reprlib.repr(str(value) if isinstance(value, str) else value)
    return f"{where} is {shown}; expected {_allowed(kind)}"


def _follow(key: str, raw: Any) -> tuple[info.Type, Any]:
    """The declared type and the given value at a key such as `reproject[0].id`."""
    kind, value = info.type_info(Config), raw
    for part in re.findall(r"\[\.\.\.\]|\w+", key):
        kind = _step(kind, value, part)
        if isinstance(value, list):
            value = value[int(part)]
        elif isinstance(value, dict):
            value = value.get(part, value)
    return kind, value


def _step(kind: info.Type, value: Any, part: str) -> info.Type:
    sections = [option for option in _options(kind) if isinstance(option, info.StructType)]
    if sections and part == sections[0].tag_field:
        return info.LiteralType(tuple(str(section.tag) for section in sections))
    if isinstance(value, dict) and (section := _section(kind, value)):
        return next(field.type for field in section.fields if field.encode_name == part)
    inner = (getattr(option, "item_type", getattr(option, "value_type", None)) for option in _options(kind))
    return next((found for found in inner if found), info.AnyType())


def _options(kind: info.Type) -> list[info.Type]:
    options = kind.types if isinstance(kind, info.UnionType) else (kind,)
    return [option for option in options if not isinstance(option, info.NoneType)]


def _section(kind: info.Type, value: Any) -> info.StructType | None:
    sections = [option for option in _options(kind) if isinstance(option, info.StructType)]
    tagged = (each for each in sections if each.tag_field and str(value.get(each.tag_field)).lower() == each.tag)
    return next(tagged, sections[0] if sections else None)


def _keys(kind: info.Type, value: Any) -> list[str]:
    section = _section(kind, value)
    return [field.encode_name for field in section.fields] if section else []


def _allowed(kind: info.Type) -> str:
    match kind:
        case info.Metadata(extra_json_schema={"description": str(description)}):
            return description
        case info.UnionType():
            return " or ".join(dict.fromkeys(map(_allowed, _options(kind))))
        case info.LiteralType():
            return "one of: " + ", ".join(map(str, kind.values))
        case info.IntType() | info.FloatType():
            bounds = [f"{word} {getattr(kind, b):g}" for b, word in _BOUNDS.items() if getattr(kind, b) is not None]
            noun = "a whole number" if isinstance(kind, info.IntType) else "a number"
            return f"{noun}, {' and '.join(bounds)}" if bounds else noun
        case info.CollectionType():
            return f"a list such as [a, b], each item {_allowed(kind.item_type)}"
        case info.StructType():
            return "a mapping with the keys " + ", ".join(field.encode_name for field in kind.fields)
        case info.CustomType():
            return str(getattr(kind.cls, "allowed", "text"))
    return _PLAIN.get(type(kind), "another kind of value")
