"""Dataclasses to JSON's types and back, guided by their annotations.

A field that the reader does not know is skipped, and one that the writer did not know takes its default. So adding a
field with a default needs no new version of a format. A field's key is its name, less a trailing underscore.
"""

from __future__ import annotations

import ast
import base64
import sys
from collections import abc
from collections.abc import Callable, Mapping
from dataclasses import MISSING, field, fields, is_dataclass
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from .errors import MusterError
from .records import dataclass

Value = TypeVar("Value")
Decoder = Callable[[Any], Any]
# The metadata of a field that is left out while it is None, for readers that ask whether its key is there.
OMIT_NONE = {"omit_none": True}
_COLLECTIONS: dict[Any, Any] = {
    list: list,
    set: set,
    frozenset: frozenset,
    tuple: tuple,
    abc.Sequence: list,
    abc.Collection: list,
    abc.Iterable: list,
}


class DecodeError(MusterError):
    """The data does not have the shape of its type."""


def encode(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.name
    if value is None or isinstance(value, (str, int, float)):
        return value
    if is_dataclass(value):
        return _encode_record(value)
    if isinstance(value, Mapping):
        return {str(key): encode(each) for key, each in value.items()}
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, PurePath):
        return str(value)
    return [encode(each) for each in (sorted(value) if isinstance(value, abc.Set) else value)]


def _encode_record(record: Any) -> dict[str, Any]:
    encoded = {}
    for each in fields(record):
        value = getattr(record, each.name)
        if value is not None or "omit_none" not in each.metadata:
            encoded[_key_of(each.name)] = encode(value)
    return encoded


def _key_of(field_name: str) -> str:
    return field_name.removesuffix("_")


def decode(kind: type[Value], data: Any) -> Value:
    hashable: Any = kind
    decoded: Value = decoder(hashable)(data)
    return decoded


@dataclass(frozen=True)
class Format(Generic[Value]):
    """A dataclass that is stored, or that passes between two releases. Each has a version of its own."""

    kind: type[Value]
    version: int = 1
    # By version, the function that turns data of that version into the next.
    migrations: Mapping[int, Callable[[Any], Any]] = field(default_factory=dict)

    def encode(self, value: Value) -> Any:
        return {"format": self.version, **encode(value)}

    def decode(self, data: Any, where: object) -> Value:
        version = data.get("format") if isinstance(data, dict) else None
        if not isinstance(version, int):
            raise DecodeError("it has no format number")
        while version in self.migrations:
            data, version = self.migrations[version](data), version + 1
        if version != self.version:
            raise MusterError(
                f"{where} has format {version}, and this release reads {self.version}. Upgrade muster.hpc."
            )
        return decode(self.kind, {key: value for key, value in data.items() if key != "format"})


@cache
def annotation(text: Any, module: str) -> Any:
    """The type that an annotation in that module names. Python 3.9 cannot evaluate `A | B` itself."""

    def evaluate(node: ast.expr) -> Any:
        if isinstance(node, ast.BinOp):
            return Union[evaluate(node.left), evaluate(node.right)]
        if isinstance(node, ast.Subscript):
            return evaluate(node.value)[evaluate(node.slice)]
        if isinstance(node, ast.Tuple):
            return tuple(map(evaluate, node.elts))
        if isinstance(node, ast.Attribute):
            return getattr(evaluate(node.value), node.attr)
        if isinstance(node, ast.Name):
            names = vars(sys.modules[module])
            return names[node.id] if node.id in names else vars(sys.modules["builtins"])[node.id]
        return ast.literal_eval(node)

    return evaluate(ast.parse(text, mode="eval").body) if isinstance(text, str) else text


def prepare(kind: Any) -> None:
    """Works out now how to read that type and those within it, for the processes that are forked later."""
    kinds = [kind]
    for each in kinds:
        decoder(each)
        is_record = is_dataclass(each)
        if is_record:
            _field_decoders(each)
        inner = _field_kinds(each).values() if is_record else get_args(each)
        kinds += [one for one in inner if one not in (*kinds, Ellipsis) and get_origin(each) is not Literal]


@cache
def decoder(kind: Any) -> Decoder:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any or isinstance(kind, TypeVar):
        return lambda data: data
    if origin is Union:
        return _one_of(arguments)
    if origin is Literal:
        return lambda data: _expect(data, data in arguments, " or ".join(map(str, arguments)))
    if origin in (dict, Mapping):
        return _mapping(*arguments)
    if origin is tuple and arguments[-1] is not Ellipsis:
        return _fixed_tuple(arguments)
    if origin in _COLLECTIONS:
        make, item = _COLLECTIONS[origin], decoder(arguments[0])
        return lambda data: make(map(item, _expect(data, isinstance(data, list), "a list")))
    if is_dataclass(origin or kind):
        return _record(origin or kind)
    return _scalar(type(None) if kind is None else kind)


def _expect(data: Any, is_right: bool, wanted: str) -> Any:
    """The value is never shown, since it may be a secret."""
    if not is_right:
        raise DecodeError(f"expected {wanted}, found {type(data).__name__}")
    return data


def _scalar(kind: Any) -> Decoder:
    if issubclass(kind, Enum):
        return lambda data: kind[_expect(data, str(data) in kind.__members__, f"a {kind.__name__}")]
    if issubclass(kind, PurePath):
        return lambda data: kind(decode(str, data))
    if kind is bytes:
        return lambda data: base64.b64decode(decode(str, data))
    accepted = (int, float) if kind is float else (kind,)
    return lambda data: _expect(data, type(data) in accepted, kind.__name__)


def _one_of(kinds: tuple[Any, ...]) -> Decoder:
    *first, last = sorted(kinds, key=lambda kind: kind is not type(None))

    def read(data: Any) -> Any:
        for kind in first:
            try:
                return decoder(kind)(data)
            except DecodeError:
                continue
        return decoder(last)(data)

    return read


def _mapping(key_kind: Any, value_kind: Any) -> Decoder:
    value = decoder(value_kind)

    def key(text: str) -> Any:
        return int(_expect(text, text.lstrip("-").isdecimal(), "a number as key")) if key_kind is int else text

    return lambda data: {
        key(name): value(each) for name, each in _expect(data, isinstance(data, dict), "a mapping").items()
    }


def _fixed_tuple(kinds: tuple[Any, ...]) -> Decoder:
    def read(data: Any) -> Any:
        _expect(data, isinstance(data, list) and len(data) == len(kinds), f"a list of {len(kinds)}")
        return tuple(decoder(kind)(each) for kind, each in zip(kinds, data))

    return read


def _record(kind: Any) -> Decoder:
    required = [each.name for each in fields(kind) if each.default is MISSING and each.default_factory is MISSING]

    def read(data: Any) -> Any:
        _expect(data, isinstance(data, dict), f"a {kind.__name__}")
        if missing := [key for key in map(_key_of, required) if key not in data]:
            raise DecodeError(f"{missing[0]} is missing")
        values = {}
        for name, key, value in _field_decoders(kind):
            try:
                if key in data:
                    values[name] = value(data[key])
            except DecodeError as error:
                raise DecodeError(f"{key}: {error}") from None
        return kind(**values)

    return read


@cache
def _field_decoders(kind: Any) -> list[tuple[str, str, Decoder]]:
    """Each field's name, key and decoder. Worked out at the first use, so that a dataclass may hold its own kind."""
    return [(name, _key_of(name), decoder(each)) for name, each in _field_kinds(kind).items()]


def _field_kinds(kind: Any) -> dict[str, Any]:
    modules = {
        name: base.__module__ for base in reversed(kind.__mro__) for name in getattr(base, "__annotations__", ())
    }
    texts: dict[str, Any] = {each.name: each.type for each in fields(kind) if each.init}
    return {name: annotation(text, modules[name]) for name, text in texts.items()}
