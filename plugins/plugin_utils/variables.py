"""A role's variables as any host of the inventory sees them, checked against the role's argument spec."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from ansible.errors import AnsibleError
from ansible.module_utils.common.validation import check_type_bool

from ..module_utils._core.errors import MusterError

_KINDS = {"str": "text", "int": "a whole number", "bool": "true or false", "dict": "a mapping", "list": "a list"}
MAX_NESTING = 32


@cache
def role_options(role: str) -> dict[str, Any]:
    spec = Path(__file__).parents[2] / "roles" / role / "meta" / "argument_specs.yml"
    options: dict[str, Any] = yaml.safe_load(spec.read_text(encoding="utf-8"))["argument_specs"]["main"]["options"]
    return options


class HostVariables:
    """With the play's and the role's variables, which `hostvars` lacks. Values are templated when asked for."""

    def __init__(self, action: Any, name: str) -> None:
        manager = action._task.get_variable_manager()
        self.name = name
        self.raw: Mapping[str, Any] = manager.get_vars(
            play=action._task.get_play(), host=manager._inventory.get_host(name), task=action._task
        )
        self._templar = action._templar.copy_with_new_env(available_variables=self.raw)

    def value(self, variable: str, secret: bool = False) -> Any:
        try:
            return plain(self._templar.template(self.raw[variable]), f"{variable} of {self.name}")
        except AnsibleError as error:
            cause = "Check its template and its Vault password." if secret else str(error)
            raise MusterError(f"{variable} of {self.name} cannot be worked out. {cause}") from None

    def get(self, variable: str, default: Any = None) -> Any:
        return self.value(variable) if variable in self.raw else default


class PlainVariables(HostVariables):
    """A host's variables from elsewhere than Ansible, with nothing to template."""

    def __init__(self, name: str, raw: Mapping[str, Any]) -> None:  # pylint: disable=super-init-not-called
        self.name, self.raw = name, raw

    def value(self, variable: str, secret: bool = False) -> Any:
        return self.raw[variable]


class RoleVariables:
    """One role's variables on one host, each checked when it is read."""

    def __init__(self, variables: HostVariables, role: str) -> None:
        self.name, self.variables, self._options = variables.name, variables, role_options(role)

    def __getitem__(self, variable: str) -> Any:
        return self.read(variable, like=variable)

    def read(self, variable: str, like: str) -> Any:
        option = self._options[like]
        given = self.variables.value(variable, option.get("no_log", False)) if variable in self.variables.raw else None
        return checked(given, option, self.where(variable))

    def within(self, variable: str, least: int, most: int) -> int:
        number: int = self[variable]
        if not least <= number <= most:
            raise MusterError(f"{self.where(variable)} is {number}. Give {least} to {most}.")
        return number

    def where(self, variable: str) -> str:
        return f"{variable} of {self.name}"

    def check_names(self, known_good: set[str]) -> None:
        """Adds to `known_good`, so that the next host's variables of the same names cost nothing."""
        for name in self.variables.raw.keys() - known_good - self._options.keys():
            if meant := near_miss(name, self._options):
                raise MusterError(
                    f"{self.name} has the variable {name}, which Muster does not read. Did you mean {meant}? "
                    "If it is your own, give it a name that is less like ours."
                )
            known_good.add(name)


@dataclass(frozen=True)
class Inventory:
    groups: Mapping[str, list[str]]
    variables_of: Callable[[str], HostVariables]
    in_run: Collection[str]

    def group(self, name: str) -> list[str]:
        return self.groups.get(name, [])

    def checked(self, role: str, names: Iterable[str]) -> Iterable[RoleVariables]:
        """Each host's variables of that role, once none of them looks like a slip."""
        known_good: set[str] = set()
        for name in names:
            host = RoleVariables(self.variables_of(name), role)
            host.check_names(known_good)
            yield host


def plain(value: Any, where: str, depth: int = 0) -> Any:
    """Without Ansible's wrappers, and with Vault's text decrypted."""
    if depth > MAX_NESTING:
        raise MusterError(f"{where} is nested over {MAX_NESTING} deep. Flatten it.")
    if isinstance(value, Mapping):
        return {plain(key, where): plain(each, where, depth + 1) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(each, where, depth + 1) for each in value]
    # Before ansible-core 2.19, Vault's text is no str.
    if isinstance(value, str) or hasattr(value, "__ENCRYPTED__"):
        return "".join(str(value))
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), value)


def checked(value: Any, option: Mapping[str, Any], where: str) -> Any:
    """Stricter than Ansible's own check, which would turn a list into text and 0123 into '83'."""
    kind = option["type"]
    # A survey gives empty text for a question that was left open.
    if value is None or (value == "" and kind != "str"):
        return option.get("default")
    value = _from_text(value, kind) if isinstance(value, str) else value
    if type(value).__name__ != kind:
        shown = "not text" if option.get("no_log") else repr(value)[:120]
        fix = "Put it in quotes." if kind == "str" and not isinstance(value, (list, dict)) else f"Give {_KINDS[kind]}."
        raise MusterError(
            f"{where} is {shown}, which YAML reads as {_KINDS.get(type(value).__name__, 'a number or date')}. {fix}"
        )
    if value not in option.get("choices", [value]):
        raise MusterError(f"{where} is {value!r}. Choose one of {', '.join(option['choices'])}.")
    if option.get("elements") == "str":
        return [checked(each, {"type": "str"}, f"An entry of {where}") for each in value]
    if "options" in option:
        for key in value.keys() - option["options"].keys():
            raise MusterError(f"{where} has the key {key}. Use only {', '.join(option['options'])}.")
        given = {key: each for key, each in value.items() if each is not None}
        return {key: checked(each, option["options"][key], f"{where}: {key}") for key, each in given.items()}
    return value


def _from_text(text: str, kind: str) -> Any:
    """An INI inventory, `-e` and an AWX survey give everything as text."""
    try:
        if kind in ("bool", "int"):
            return check_type_bool(text) if kind == "bool" else int(text)
    except (TypeError, ValueError):
        pass
    return text


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one looks like a slip for. An admin's own `vault_slurm_conf` is none."""
    lower = name.lower().replace("-", "_")
    close = [each for each in known if abs(len(each) - len(lower)) <= 2]
    return next(iter(difflib.get_close_matches(lower, close, n=1, cutoff=0.87)), None)
