"""Where this user can run a job, and how large it can be there."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from ...._core.errors import MusterError
from ...._core.records import dataclass
from ...._drivers.slurm.holders import Holder
from ...._drivers.slurm.replies import NodeStatus, listed, seconds_in
from ...._host.paths import groups_of_user
from ...insight import words
from ...insight.view import View
from ...slurm.hardware import gpus_in
from . import own

_PER_JOB = ("MaxTRESPJ", "MaxTRESPN", "MaxTRESPU", "MaxTRESPA", "GrpTRES")
_NOUNS = {"cores": "cores", "memory": "MB of memory", "gpus": "GPUs", "minutes": "minutes"}


@dataclass(frozen=True)
class Place:
    partition: str
    account: str
    most: dict[str, int | None]  # by the keys of _NOUNS, on one node. None is no limit

    @property
    def key(self) -> str:
        return f"{self.partition} {self.account}".strip()


def places() -> list[Place]:
    return places_in(own.view(), own.account().pw_name, groups_of_user(own.account().pw_name))


def places_in(view: View, user: str, groups: Sequence[str]) -> list[Place]:
    """The default partition and account come first."""
    associations = sorted(
        (each for each in view.holders if not each.qos and each.user.lower() == user.lower()),
        key=lambda each: each.shown.get("DefAssoc") != "Yes",
    )
    if not associations and "associations" not in view.config.get("AccountingStorageEnforce", ""):
        associations = [Holder()]
    qos_of = _default_qos(view, user) if any(each.account for each in associations) else {}
    found: dict[str, Place] = {}
    for name, shown in sorted(view.partitions.items(), key=lambda pair: pair[1].get("Default") != "YES"):
        nodes = [node for node in view.nodes if name in node.partitions]
        for association in (each for each in associations if nodes and each.shown.get("Partition", "") in ("", name)):
            qos, lineage = qos_of.get(association.account, ""), view.lineage(association.account, "")
            if _lets_in(shown, groups, [each.account for each in lineage], qos):
                named = [each for each in view.holders if each.qos in (qos, shown.get("QoS")) and each.qos]
                limits = [association, *(each for each in named if not (each.user or each.account))]
                place = Place(name, association.account, _most(shown, nodes, limits, lineage))
                found[place.key] = place
    return list(found.values())


def resources_of(form: Mapping[str, str]) -> dict[str, str]:
    """From a form, by the names of `muster app start`'s options. What is left empty is left to Slurm."""
    sizes = dict(_sizes(form))
    chosen = {}
    if form.get("place"):
        if not (place := next((each for each in places() if each.key == form["place"]), None)):
            raise MusterError(f"You cannot run jobs in {form['place']}. Choose another.")
        for name, size in sizes.items():
            if (most := place.most[name]) is not None and size > most:
                raise MusterError(f"You can get at most {most:,} {_NOUNS[name]} in {place.partition}. Ask for less.")
        chosen = {"partition": place.partition, "account": place.account}
    if minutes := sizes.pop("minutes", 0):
        chosen["time"] = words.time_option(60 * minutes)
    return {key: str(value) for key, value in {**chosen, **sizes}.items() if value}


def _sizes(form: Mapping[str, str]) -> Iterator[tuple[str, int]]:
    fields = (("cores", "cores", 1), ("memory", "memory", 1024), ("gpus", "gpus", 1), ("hours", "minutes", 60))
    for label, name, factor in fields:
        text = form.get(label, "").strip() or "0"
        if not (text.isascii() and text.replace(".", "", 1).isdecimal() and len(text) < 12):
            raise MusterError(f"{label.title()} is {text!r}. Give a number.")
        yield name, math.ceil(round(float(text) * factor, 3))


def _default_qos(view: View, user: str) -> dict[str, str]:
    rows = view.slurm.accounting_rows("association", ["Account", "DefaultQOS", "QOS"], f"user={user}")
    return {
        account: default or (others if others and "," not in others else "normal") for account, default, others in rows
    }


def _lets_in(shown: Mapping[str, str], groups: Sequence[str], accounts: Sequence[str], qos: str) -> bool:
    def allows(kind: str, held: Sequence[str]) -> bool:
        allowed, denied = listed(shown.get(f"Allow{kind}", "ALL")), listed(shown.get(f"Deny{kind}", ""))
        return ("ALL" in allowed or not set(held).isdisjoint(allowed)) and set(held).isdisjoint(denied)

    is_open = shown.get("State") in ("UP", "DOWN") and "YES" not in map(shown.get, ("RootOnly", "ReqResv", "Hidden"))
    return is_open and allows("Groups", groups) and allows("Accounts", accounts) and allows("Qos", [qos])


def _most(
    shown: Mapping[str, str], nodes: Sequence[NodeStatus], limits: Sequence[Holder], above: Sequence[Holder]
) -> dict[str, int | None]:
    def least(resource: str, *others: int | None) -> int | None:
        amounts = [each.amounts(key) for each in limits for key in (_PER_JOB if resource else ("MaxWallPJ",))]
        amounts += [each.amounts("GrpTRES") for each in above]
        known = [*others, *(each[resource].limit for each in amounts if resource in each)]
        return min((each for each in known if each is not None), default=None)

    def setting(key: str) -> int | None:
        return int(shown[key]) if shown.get(key, "").isdecimal() else None

    seconds = seconds_in(shown.get("MaxTime", ""))
    return {
        "cores": least("cpu", max(node.cpus for node in nodes), setting("MaxCPUsPerNode")),
        "memory": least("mem", max(node.memory_mb for node in nodes), setting("MaxMemPerNode")),
        "gpus": least("gres/gpu", max(gpus_in(node.gres) for node in nodes)),
        "minutes": least("", seconds // 60 if seconds else None),
    }
