"""How much of the accounts a shadow can use. It reaches no slurmdbd, and runs on the copy that slurmctld saves."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from ...._core.errors import MusterError
from ...._core.records import dataclass
from ...._drivers.slurm.client import Slurm, exact_time
from ...._drivers.slurm.conffile import SlurmConf
from ..account_limits import OF_PARTITIONS
from ..shadow.files import Changes, Files, without_partition_keys
from ..shadow.state import ACCOUNTS_FILE

_ENFORCE, _RESOURCES = "AccountingStorageEnforce", "AccountingStorageTRES"
# slurmctld exits unless slurmdbd takes a new one of these. It exits on any other name whatever slurmdbd does.
_ADDABLE = re.compile(r"(bb|fs|gres|ic|license)/.", re.IGNORECASE)


@dataclass(frozen=True)
class Accounts:
    has_copy: bool = False
    # Why the rules that rest on accounts are left out, since a copy that is behind would raise false alarms.
    doubt: str = ""
    resources: frozenset[str] = frozenset()  # the TRES that the copy knows

    @classmethod
    def of(
        cls, today: SlurmConf, proposed: SlurmConf, folder: Path, live: Slurm | None, coming_qos: Collection[str] | None
    ) -> Accounts:
        copy = folder / ACCOUNTS_FILE
        if not (_has_database(today) and copy.exists()):
            return cls(doubt="slurmctld has no copy of the accounts yet")
        has_rules = any(_rules(each) for each in (today, proposed))
        new_qos = proposed.partition_qos - today.partition_qos
        doubt = _doubt(copy, live, new_qos if coming_qos is None else new_qos & set(coming_qos)) if has_rules else ""
        return cls(True, doubt, frozenset(_resources(today)))

    def for_shadow(self, files: Files) -> tuple[Files, Changes]:
        conf = files.conf
        if not _has_database(conf):
            return files, {}
        changes: dict[str, str | None] = {}
        left_out: list[str] = []
        if not self.has_copy:
            changes |= dict.fromkeys(("AccountingStorageType", "TrackWCKey"))
        if new := {name for name in _resources(conf) - self.resources if _ADDABLE.match(name)}:
            changes |= {_RESOURCES: ",".join(sorted(_resources(conf) - new)) or None, "PriorityWeightTRES": None}
            left_out.append("tresbillingweights")
        if self.doubt:
            changes[_ENFORCE] = None
            left_out += OF_PARTITIONS
        return without_partition_keys(files, left_out) if left_out else files, changes

    def left_out(self, today: SlurmConf, proposed: SlurmConf) -> list[str]:
        if not (self.doubt and _has_database(proposed) and _rules(proposed) - _rules(today)):
            return []
        return [f"The shadow ran without {_ENFORCE} and the partitions' QOS and accounts, since {self.doubt}."]


def _doubt(copy: Path, live: Slurm | None, maybe_missing: set[str]) -> str:
    if not live:
        return "slurmctld is down, and its copy of the accounts may be behind"
    try:
        since = live.accounting_rows("transactions", ["Action"], f"Start={exact_time(copy.stat().st_mtime)}")
        # That one is slurmctld's own, at each start.
        if any(row != ["Modify Clusters"] for row in since):
            return "the accounts have changed since slurmctld last saved its copy, as it does every five minutes"
        if maybe_missing and maybe_missing - {name for (name,) in live.accounting_rows("qos", ["Name"])}:
            return "a partition names a QOS that is yet to be made"
    except (MusterError, FileNotFoundError):
        return "slurmdbd does not say whether slurmctld's copy of the accounts is current"
    return ""


def _has_database(conf: SlurmConf) -> bool:
    return conf.get("AccountingStorageType").endswith("slurmdbd")


def _resources(conf: SlurmConf) -> set[str]:
    return set(conf.get(_RESOURCES).lower().split(",")) - {""}


def _rules(conf: SlurmConf) -> set[tuple[str, ...]]:
    named = {(name, key, each[key]) for name, each in conf.partitions.items() for key in OF_PARTITIONS if key in each}
    return {*named, *((word,) for word in conf.get(_ENFORCE).lower().split(",") if word)}
