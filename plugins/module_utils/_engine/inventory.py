"""The inventory as the families read it: groups, and each host's variables checked against a family's argument spec."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .._core import typed
from .._core.errors import MusterError
from .machine import Attachment

if TYPE_CHECKING:
    from .family import AnyFamily

Value = TypeVar("Value")
FAMILIES_FOLDER = Path(__file__).parents[1] / "_families"
# Only on the control node.
ROLES_FOLDER = FAMILIES_FOLDER.parent.parent.parent / "roles"
_KINDS = {"str": "text", "int": "a whole number", "bool": "true or false", "dict": "a mapping", "list": "a list"}
# The lists whose entries may hold a comma: a file's lines, keys and regular expressions.
_OF_LINES = ("_conf", "_config", "ssh_keys", "valid_hostnames")


@cache
def options_of(family: str) -> dict[str, Any]:
    """From the argument spec in that folder of the families. Only the control node reads one."""
    import yaml

    text = (FAMILIES_FOLDER / family / "argument_specs.yml").read_text(encoding="utf-8")
    spec = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    options: dict[str, Any] = spec["argument_specs"]["main"]["options"]
    return options


class HostVariables:
    """One host's variables. Ansible's side overrides `value`, to work out templates."""

    def __init__(self, name: str, raw: Mapping[str, Any]) -> None:
        self.name, self.raw = name, raw

    def value(self, variable: str, secret: bool = False) -> Any:
        """Hosts that have one value from one source get the same object, which nobody may change."""
        return self.raw[variable]

    def get(self, variable: str, default: Any = None) -> Any:
        return self.value(variable) if variable in self.raw else default


class FamilyVariables:
    """One family's variables on one host, each checked when it is read."""

    def __init__(self, variables: HostVariables, family: str) -> None:
        self.name, self.variables, self._options = variables.name, variables, options_of(family)

    def __getitem__(self, variable: str) -> Any:
        return self.read(variable, like=variable)

    def read(self, variable: str, like: str) -> Any:
        option = self._options[like]
        if variable not in self.variables.raw:
            return option.get("default")
        return checked(self.variables.value(variable, option.get("no_log", False)), option, self.where(variable), like)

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


@dataclass
class Inventory:
    groups: Mapping[str, list[str]]
    variables_of: Callable[[str], HostVariables]
    in_run: Collection[str]
    attach: Callable[[object], Attachment]
    families: Sequence[AnyFamily] = ()  # all that there are
    check_mode: bool = False
    # In check mode, the hosts whose names may fail to resolve only because nothing was registered.
    unnamed: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    _derived: dict[object, tuple[object, Any]] = field(default_factory=dict)

    def group(self, name: str) -> list[str]:
        return self.groups.get(name, [])

    def misspelt_groups(self) -> list[str]:
        """A sentence on each group whose name is close to one of ours, unless its hosts are in ours too."""
        ours = [group for family in self.families for group in family.groups]
        return [
            f"The group {group} is not one of Muster's. Did you mean {meant}?"
            for group, hosts in self.groups.items()
            if group not in ours and (meant := near_miss(group, ours)) and set(hosts) - set(self.group(meant))
        ]

    def variables(self, family: str, host: str) -> FamilyVariables:
        return FamilyVariables(self.variables_of(host), family)

    def checked(self, family: str, names: Iterable[str]) -> Iterator[FamilyVariables]:
        """Each host's variables of that family, once none of them looks like a slip."""
        known_good: set[str] = set()
        for name in names:
            host = self.variables(family, name)
            host.check_names(known_good)
            yield host

    def derived(self, work_out: Callable[[FamilyVariables], Value], host: FamilyVariables, *variables: str) -> Value:
        """`work_out` reads only these variables, and is called once for all the hosts that share their values."""
        values = [host.variables.get(name) for name in variables]
        key = (work_out, *map(id, values))
        if key not in self._derived:
            # The values are kept, so that no other object gets one of their ids.
            self._derived[key] = (values, work_out(host))
        derived: Value = self._derived[key][1]
        return derived


def checked(value: Any, option: Mapping[str, Any], where: str, name: str = "") -> Any:
    """The value as its option's type. Ansible's own check would turn a list into text, and a password 0123 into 83."""
    kind = option["type"]
    if value is None or (typed.is_blank(value) and (kind != "str" or "default" in option)):
        return option.get("default")
    value = _as_meant(value, option, where, name)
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
        if unknown := [key for key in value if key not in option["options"]]:
            raise MusterError(f"{where} has the key {unknown[0]}. Use only {', '.join(option['options'])}.")
        given = {key: each for key, each in value.items() if not typed.is_blank(each)}
        return {key: checked(each, option["options"][key], f"{where}: {key}", key) for key, each in given.items()}
    return value


def _as_meant(value: Any, option: Mapping[str, Any], where: str, name: str) -> Any:
    kind = option["type"]
    if kind == "str":
        return value if option.get("no_log") else typed.as_name(value)
    if kind == "bool":
        return typed.as_switch(value)
    if kind == "int":
        return typed.as_amount(value, in_megabytes=True) if name.endswith("_megabytes") else typed.as_number(value)
    meant = typed.as_mapping(value) if kind == "dict" else typed.as_list(value, name.endswith(_OF_LINES))
    if meant is not value:
        typed.check_size(meant, where)
    return typed.with_names_as_keys(meant)


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one looks like a slip for. An admin's own `vault_slurm_conf` is none."""
    lower = name.lower().replace("-", "_")
    close = [each for each in known if abs(len(each) - len(lower)) <= 2]
    return next(iter(difflib.get_close_matches(lower, close, n=1, cutoff=0.87)), None)
