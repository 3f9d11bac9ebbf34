"""The variable `nodes` of the day-two playbooks: Slurm's host lists, and Ansible's groups and operators.

Ansible's own parser is not used, since it reads gpu[01-02] as the second and third host of a group gpu.
"""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from ..._core.errors import MusterError, did_you_mean, some_of
from ..._core.hostlist import expand, fold
from ..inventory import Inventory
from ..running.run import Run
from ..schedulers import schedulers_of

# A regular expression runs up to the next comma. Any other term also ends at a colon or a space.
_TERM = re.compile(r"[!&]?~(?:\[[^\]]*\]|\{[^}]*\}|[^,\n])+|(?:\[[^\[\]]*\]|[^,:\s])+")
_POSITIONS = re.compile(r"([^\[\]]+)\[(-?[0-9]+|[0-9]*:[0-9]*)\]")


def hosts_matching(run: Run, given: Any) -> list[str]:
    """Less those that --limit leaves out."""
    named = select(given, run.inventory.groups, lambda: _node_names(run.inventory))
    in_limit = set(run.link.hosts_in_limit())
    if left_out := [host for host in named if host not in in_limit]:
        run.warn(f"nodes names {some_of(left_out)}, which this run's limit leaves out.")
    return [host for host in named if host in in_limit]


def as_text(given: Any) -> str:
    """A host list, which YAML may give as a list or a number."""
    if isinstance(given, list):
        return ",".join(map(str, given))
    return "" if given is None else str(given)


def select(
    given: Any, groups: Mapping[str, Sequence[str]], node_names: Callable[[], Iterable[tuple[str, str]]]
) -> list[str]:
    """Hosts in the inventory's order. `node_names` pairs each name that a scheduler uses with its host."""
    text = as_text(given)
    reader = _Reader(groups, node_names)
    terms = list(reader.terms(text))
    if not terms:
        raise MusterError("No node is named, and that never means all. Give a host list, as in -e nodes=c[01-02].")
    if all(term[0] in "!&" for term in terms):
        raise MusterError(f"nodes is {text!r}, which only narrows, and that never means all. Write all,{text}.")
    chosen = {host for term in terms if term[0] not in "!&" for host in reader.hosts(term)}
    for term in terms:
        if term[0] == "!":
            chosen -= reader.hosts(term[1:])
        elif term[0] == "&":
            chosen &= reader.hosts(term[1:])
    return [host for host in groups["all"] if host in chosen]


class _Reader:
    def __init__(
        self, groups: Mapping[str, Sequence[str]], node_names: Callable[[], Iterable[tuple[str, str]]]
    ) -> None:
        self._groups, self._node_names = groups, node_names
        self._hosts = set(groups["all"])

    def terms(self, text: str) -> Iterator[str]:
        """A host that is named by its IPv6 address keeps its colons."""
        pieces = [piece.strip() for piece in text.split(",")]
        addresses = [piece for piece in pieces if ":" in piece and piece.lstrip("!&") in self._hosts]
        yield from addresses
        yield from map(str.strip, _TERM.findall(",".join(piece for piece in pieces if piece not in addresses)))

    def hosts(self, term: str) -> set[str]:
        if term.startswith("~") or "*" in term or "?" in term:
            return self._matching(term)
        if term in self._groups:
            members = set(self._groups[term])
            if self._by_name.get(term, members) != members:
                raise MusterError(
                    f"Refused: {term} in nodes is both a group ({some_of(self._groups[term])}) and the name of "
                    f"{some_of(sorted(self._by_name[term]))}. Rename the group, or list the nodes."
                )
            return members
        return self._named(term)

    @cached_property
    def _by_name(self) -> dict[str, set[str]]:
        found = {host: {host} for host in self._hosts}
        for name, host in self._node_names():
            found.setdefault(name, set()).add(host)
        return found

    def _named(self, term: str) -> set[str]:
        if (positions := _POSITIONS.fullmatch(term)) and positions[1] in self._groups:
            raise MusterError(
                f"Refused: {term} in nodes can mean nodes with those numbers, or positions in the group "
                f"{positions[1]} ({some_of(self._groups[positions[1]])}). Name the nodes as Slurm does, as in c01 "
                "or c[01-02]."
            )
        # An inventory file writes its ranges with a colon.
        names = [term] if term in self._hosts else expand(term.replace(":", "-"))
        unknown = [name for name in names if name not in self._by_name]
        if unknown or not names:
            hint = did_you_mean(term, [*self._by_name, *self._groups]) if unknown == [term] else ""
            raise MusterError(
                f"Refused: nodes names {fold(unknown) or 'nothing after a ! or &'}, and the inventory has no such "
                f"host, node or group.{hint} To drain, resume or remove a node that it lacks, give node_names."
            )
        for name in (name for name in names if len(self._by_name[name]) > 1):
            raise MusterError(
                f"Refused: {name} in nodes is a name of each of the hosts {', '.join(sorted(self._by_name[name]))}. "
                "Give a name or a group that only one of them has, or give node_names."
            )
        return {host for name in names for host in self._by_name[name]}

    def _matching(self, term: str) -> set[str]:
        if not term.startswith("~") and "[" in term:
            raise MusterError(
                f"Refused: the brackets of {term} in nodes can mean a range of numbers, or one character. "
                "Give a host list with no wildcard, or a regular expression that starts with ~."
            )
        try:
            pattern = re.compile(term[1:] if term.startswith("~") else fnmatch.translate(term))
        except re.error as error:
            raise MusterError(f"{term} in nodes is no regular expression: {error}. Correct it.") from None
        hosts = set(filter(pattern.match, self._hosts))
        groups = [name for name in self._groups if name not in ("all", "ungrouped") and pattern.match(name)]
        members = {host for name in groups for host in self._groups[name]}
        if not (hosts or groups):
            raise MusterError(f"Refused: {term} in nodes matches no host or group. Correct it, or leave it out.")
        if hosts and members - hosts:
            raise MusterError(
                f"Refused: {term} in nodes matches the hosts {some_of(sorted(hosts))}, and also the group "
                f"{some_of(groups)}, which adds {some_of(sorted(members - hosts))}. Give a host list, or the group."
            )
        return hosts | members


def _node_names(inventory: Inventory) -> Iterator[tuple[str, str]]:
    for family in schedulers_of(inventory):
        for host in inventory.group(family.compute_group):
            # A host whose name cannot be used is refused if it is chosen, and keeps no other from its turn.
            with suppress(MusterError):
                yield from ((name, host) for name in family.names_of_node(inventory.variables_of(host)))
