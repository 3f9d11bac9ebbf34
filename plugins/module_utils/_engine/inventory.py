"""The inventory as the families read it: groups, and each host's variables checked against a family's argument spec."""

from __future__ import annotations

import difflib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .._core import typed
from .._core.errors import MusterError, did_you_mean
from .._core.records import dataclass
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
# The groups whose order has a meaning. The variable GROUP_order states it, where an inventory cannot.
_ORDERED_GROUPS = ("slurm_controller",)
_SET_BY_AWX = ("awx_job_id", "tower_job_id", "remote_tower_id")
ORDER_IS_LOST = "an inventory from AWX, JSON or a script may have been sorted"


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

    @property
    def is_from_awx(self) -> bool:
        return any(name in self.raw for name in _SET_BY_AWX)

    def may_have_sorted(self, names: Collection[Any]) -> bool:
        """Whether these keys or hosts may have had another order as the admin wrote them."""
        if len(names) < 2 or not is_sorted(names):
            return False
        return self.is_from_awx or _is_written_by_a_program(str(self.raw.get("inventory_file") or ""))


class FamilyVariables:
    """One family's variables on one host, each checked when it is read."""

    def __init__(self, variables: HostVariables, family: str) -> None:
        self.name, self.variables, self._options = variables.name, variables, options_of(family)

    def __getitem__(self, variable: str) -> Any:
        return self.read(variable, like=variable)

    def read(self, variable: str, like: str) -> Any:
        """Mappings come sorted, as they do from AWX, so that nothing can depend on their order by accident."""
        return _with_sorted_keys(self.as_written(variable, like))

    def as_written(self, variable: str, like: str = "") -> Any:
        """In the admin's order, unless `may_have_sorted` says otherwise."""
        like = like or variable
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
    _orders: dict[str, list[str]] = field(default_factory=dict)
    _sets: dict[str, set[str]] = field(default_factory=dict)

    def group(self, name: str) -> list[str]:
        return self._stated_order(name) or self.groups.get(name, [])

    @cached_property
    def members(self) -> list[str]:
        """The hosts that are in any of Muster's groups."""
        groups = (group for family in self.families for group in family.groups)
        return list(dict.fromkeys(host for group in groups for host in self.groups.get(group, [])))

    def is_in(self, host: str, *groups: str) -> bool:
        for group in groups:
            if group not in self._sets:
                self._sets[group] = set(self.groups.get(group, ()))
        return any(host in self._sets[group] for group in groups)

    def declares(self, *variables: str) -> bool:
        """Whether any of the members has one of these variables. For a family that has no group."""
        raws = (self.variables_of(host).raw for host in self.members)
        return any(raw.get(name) is not None for raw in raws for name in variables)

    def check_groups(self, names: Iterable[str], where: str) -> None:
        for name in (name for name in names if name not in self.groups):
            raise MusterError(
                f"{where} names the group {name}, which the inventory does not have. "
                f"Correct it, or add the group.{did_you_mean(name, self.groups)}"
            )

    def has_lost_order(self, group: str) -> bool:
        """Whether the group's first host may be another than the admin wrote first."""
        hosts = self.group(group)
        if len(hosts) < 2 or self._stated_order(group):
            return False
        first = self.variables_of(hosts[0])
        # AWX adds a later host at the end, wherever it was written.
        return first.is_from_awx or first.may_have_sorted(hosts)

    def first_of(self, group: str, family: str, variables: Collection[str]) -> FamilyVariables:
        """The host from which these variables are read for the whole group."""
        first, *others = self.group(group)
        speaker = self.variables(family, first)
        if not self.has_lost_order(group):
            return speaker
        for host in (self.variables(family, name) for name in others):
            for variable in variables:
                is_shared = host.variables.raw.get(variable) is speaker.variables.raw.get(variable)
                if not is_shared and host[variable] != speaker[variable]:
                    raise MusterError(
                        f"{host.where(variable)} differs from that of {first}. It is read from the first host of "
                        f"{group}, and {ORDER_IS_LOST}. Set it once, in group_vars/{group}."
                    )
        return speaker

    def _stated_order(self, group: str) -> list[str]:
        hosts, variable = self.groups.get(group, []), f"{group}_order"
        if group not in _ORDERED_GROUPS or not hosts:
            return []
        if group not in self._orders:
            self._orders[group] = _order_of(list(map(self.variables_of, hosts)), group, variable)
        return self._orders[group]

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


def is_sorted(names: Collection[Any]) -> bool:
    texts = list(map(str, names))
    return texts == sorted(texts)


def _with_sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_sorted_keys(value[key]) for key in sorted(value, key=str)}
    return [_with_sorted_keys(each) for each in value] if isinstance(value, list) else value


@cache
def _is_written_by_a_program(source: str) -> bool:
    if source.endswith(".json"):
        return True
    if not (Path(source).is_file() and os.access(source, os.R_OK | os.X_OK)):
        return False
    with Path(source).open("rb") as file:
        return file.read(2) == b"#!"


def _order_of(hosts: Sequence[HostVariables], group: str, variable: str) -> list[str]:
    """The group's hosts as the variable lists them, or none without it. It may list backups that are gone."""
    option = {"type": "list", "elements": "str", "default": []}
    stated = {host.name: checked(host.get(variable), option, f"{variable} of {host.name}") for host in hosts}
    name, order = max(stated.items(), key=lambda pair: len(pair[1]))
    if differing := [other for other, own in stated.items() if own and own != order]:
        raise MusterError(f"{variable} of {differing[0]} differs from that of {name}. Set it once, in group_vars/all.")
    present = [each for each in dict.fromkeys(order) if each in stated]
    if order and (order[0] not in stated or len(present) < len(stated)):
        raise MusterError(
            f"{variable} of {name} is {', '.join(order)}, and the group {group} has {', '.join(stated)}. "
            "List each of its hosts, the primary first."
        )
    return present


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
