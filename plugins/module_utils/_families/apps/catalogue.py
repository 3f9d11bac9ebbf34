"""App files, in SCOW's format, and the catalogue that the role makes of them."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError, did_you_mean
from ..._core.records import dataclass

CATALOGUE_PATH = Path("/etc/muster/apps.json")
PLACEHOLDER = re.compile(r"\{\{ ([A-Za-z0-9_]+) \}\}")
OWN_OPTIONS = "sbatchOptions"
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "a mapping"}
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str
    label: str
    required: bool = True
    default: str | None = None
    choices: list[str] = field(default_factory=list)

    def checked(self, given: Any) -> str:
        text = (self.default or "") if given in (None, "") else str(given)
        if self.required and not text:
            raise MusterError(f"The attribute {self.name} ({self.label}) is required. Give it a value.")
        if "\0" in text or len(text) > 32768 or isinstance(given, (list, dict)):
            raise MusterError(f"The attribute {self.name} is to be one text of up to 32768 characters, with no NUL.")
        if text and self.type == "number" and not _is_number(text):
            raise MusterError(f"The attribute {self.name} is {text!r}. Give a number.")
        if text and self.type == "select" and text not in self.choices:
            raise MusterError(f"The attribute {self.name} is {text!r}. Choose one of {', '.join(self.choices)}.")
        return text


@dataclass(frozen=True)
class WebLogin:
    """The request that logs a browser in to a web app. Its texts may hold placeholders."""

    method: str = "GET"
    path: str = ""
    query: dict[str, str] = field(default_factory=dict)
    form: dict[str, str] = field(default_factory=dict)
    absolute: bool = False  # the path starts with /HOST/PORT
    private: str = ""  # a path that must be refused to a visitor who has not logged in


@dataclass(frozen=True)
class App:
    id: str
    name: str
    type: str
    before: str
    script: str
    options: list[str] = field(default_factory=list)
    attributes: list[Attribute] = field(default_factory=list)
    connect: WebLogin = field(default_factory=WebLogin)

    @property
    def variables(self) -> list[str]:
        """The variables that beforeScript sets, and that connecting needs."""
        texts = [self.connect.path, *self.connect.query.values(), *self.connect.form.values()]
        return sorted({"PORT", "PASSWORD", *(name for text in texts for name in PLACEHOLDER.findall(text))})

    def values(self, given: Mapping[str, Any]) -> dict[str, str]:
        known = [each.name for each in self.attributes]
        if unknown := given.keys() - set(known):
            name = min(map(str, unknown))
            raise MusterError(
                f"{self.id} has no attribute {name}. It has: {', '.join(known) or 'none'}.{did_you_mean(name, known)}"
            )
        return {each.name: each.checked(given.get(each.name)) for each in self.attributes}


@dataclass(frozen=True)
class Catalogue:
    apps: dict[str, App]
    session_folder: str
    ports: list[int]
    login_address: str = ""
    location: dict[str, Any] = field(default_factory=dict)
    time_limit_seconds: int | None = None  # for a session that names none

    @classmethod
    def load(cls, path: Path = CATALOGUE_PATH) -> Catalogue:
        return stored.require(path, CATALOGUE_FORMAT, "Add this host to the group apps, and run site.yml.")

    def app(self, name: str) -> App:
        if name not in self.apps:
            raise MusterError(
                f"There is no app {name}. There are: {', '.join(self.apps)}.{did_you_mean(name, self.apps)}"
            )
        return self.apps[name]


CATALOGUE_FORMAT = Format(Catalogue)


class _Section:
    """A mapping of an app file, whose scalars are all text."""

    def __init__(self, given: Any, where: str, keys: str) -> None:
        if not isinstance(given, dict):
            raise MusterError(f"{where} is to be a mapping, with any of: {keys}.")
        # SCOW passes over a key that it does not know, so only one that looks like a slip is refused.
        for key in given.keys() - set(keys.split()):
            if hint := did_you_mean(str(key), keys.split()):
                raise MusterError(f"{where} has the key {key}.{hint}")
        self._given, self.where = {key: value for key, value in given.items() if value not in ("~", "null")}, where

    def get(self, key: str, kind: type = str, default: Any = ...) -> Any:
        value = self._given.get(key, default)
        if value is ...:
            raise MusterError(f"{self.where} lacks {key}. Add it.")
        if value == "" and kind is not str:
            return kind()
        if key in self._given and not isinstance(value, kind):
            raise MusterError(f"{self.where}: {key} is to be {_KINDS[kind]}. Quote a value that starts with {{{{.")
        return value

    def choice(self, key: str, choices: str, default: Any = ...) -> str:
        value = self.get(key, str, default)
        if (chosen := next((each for each in choices.split() if each.lower() == value.lower()), None)) is None:
            raise MusterError(f"{self.where}: {key} is {value!r}. Choose one of: {choices}.")
        return chosen

    def texts(self, key: str, kind: type) -> Any:
        value = self.get(key, kind, kind())
        if not all(isinstance(each, str) for each in (value.values() if kind is dict else value)):
            raise MusterError(f"{self.where}: each of {key} is to be text. Quote a value that starts with {{{{.")
        return value

    def label(self) -> str:
        value = self.get("label", object)
        value = value.get("i18n") if isinstance(value, dict) else {"default": value}
        return str(_Section(value, f"{self.where}: label", "default en zh_cn").get("default"))

    def section(self, key: str, keys: str, default: Any = ...) -> _Section:
        return _Section(self.get(key, dict, default), f"{self.where}: {key}", keys)


def parse_app(app_id: str, document: Any, where: str) -> App:
    check_id(app_id, f"The name of {where}")
    top = _Section(document, where, "id name type logoPath appComment slurm web vnc attributes")
    kind = top.choice("type", "web vnc")
    options = [
        word for each in top.section("slurm", "options", {}).texts("options", list) for word in words_of(each, where)
    ]
    attributes = [
        _attribute(each, f"{where}: attribute {at}") for at, each in enumerate(top.get("attributes", list, []), 1)
    ]
    if len({each.name for each in attributes}) < len(attributes):
        raise MusterError(f"{where} has two attributes of one name. Rename one.")
    if kind == "vnc":
        own = top.section("vnc", "beforeScript xstartup")
        return App(
            app_id, top.get("name"), kind, own.get("beforeScript", str, ""), own.get("xstartup"), options, attributes
        )
    own = top.section("web", "beforeScript script proxyType connect privatePath")
    request = own.section("connect", "method path query formData")
    connect = WebLogin(
        method=request.choice("method", "GET POST"),
        path=request.get("path"),
        query=request.texts("query", dict),
        form=request.texts("formData", dict),
        absolute=own.choice("proxyType", "relative absolute", "relative") == "absolute",
        private=own.get("privatePath", str, ""),
    )
    return App(app_id, top.get("name"), kind, own.get("beforeScript"), own.get("script"), options, attributes, connect)


def _attribute(given: Any, where: str) -> Attribute:
    own = _Section(given, where, "type name label required defaultValue placeholder select")
    name, kind = own.get("name"), own.choice("type", "text number select")
    if not _IDENTIFIER.fullmatch(name):
        raise MusterError(f"{where} is named {name!r}, and becomes a shell variable. Use letters, digits and _.")
    entries = own.get("select", list) if kind == "select" else []
    choices = [_Section(each, f"{where}: select", "value label requireGpu").get("value") for each in entries]
    if kind == "select" and not choices:
        raise MusterError(f"{where} has an empty select. List its values.")
    default = own.get("defaultValue", str, next(iter(choices), None))
    attribute = Attribute(
        name, kind, own.label(), own.choice("required", "true false", "true") == "true", default, choices
    )
    try:
        replace(attribute, required=False).checked(default)
    except MusterError as fault:
        raise MusterError(f"{where}: defaultValue: {fault}") from None
    return attribute


def check_id(name: str, what: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise MusterError(
            f"{what} is {name!r}. Use up to 64 letters, digits and _ . -, and start with a letter or digit."
        )


def words_of(options: str, where: str) -> list[str]:
    try:
        return shlex.split(options)
    except ValueError as error:
        raise MusterError(f"{where} has the sbatch options {options!r}: {error}. Close the quote.") from None


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
