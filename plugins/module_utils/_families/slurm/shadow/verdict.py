"""What a shadow's daemon said."""

from __future__ import annotations

import re
from dataclasses import field

from ...._core.records import dataclass
from .files import CONF_DIR

_PREFIX = re.compile(r"(?:\[[^\]]*\] *)?(?:s[a-z]+: +)?")
_COMPLAINT = re.compile(r"error:|fatal:|Incompatible Slurm plugin|error while loading|not found \(required")
# What every shadow says, for lack of slurmdbd, nodes, privileges and earlier state.
_OF_THE_SANDBOX = re.compile(
    r"persist(ent|_conn)|PersistInit|database appears down|DBD_\w+ failure|Connection refused|Network is unreachable"
    r"|trigger state|Triggers may|Domain socket directory|hwloc_topo_load|mpi/pmix\w*: init|MPI: Cannot create context"
    r"|load specified plugin name for mpi/pmix_v",
    re.IGNORECASE,
)
_OUTDATED = re.compile(
    r"is defunct|deprecated|obsolete|no longer (supported|used)|been (replaced|renamed|removed)", re.I
)
_MOST_LINES = 5


@dataclass(frozen=True)
class Verdict:
    # Why it did not start, in its own words. Empty if it did.
    fault: str = ""
    # What it said of settings that it still takes, and of plugins that it went on without.
    remarks: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, log: str, failure: str = "") -> Verdict:
        """`failure` is what happened to a daemon that did not start, such as "exit status 1"."""
        # A daemon that starts has a line or two for each job of the queue, and none of them is a remark.
        said = (line for line in log.splitlines() if failure or "JobId=" not in line)
        lines = [_PREFIX.sub("", line, count=1).replace(f"{CONF_DIR}/", "").strip() for line in said]
        lines = list(dict.fromkeys(filter(None, lines)))
        remarks = [line for line in lines if _OUTDATED.search(line) or "Incompatible Slurm plugin" in line]
        if not failure:
            return cls("", remarks)
        complaints = [
            line for line in lines if _COMPLAINT.search(line) and ("fatal:" in line or not _OUTDATED.search(line))
        ]
        telling = [line for line in complaints if "fatal:" in line or not _OF_THE_SANDBOX.search(line)]
        words = "; ".join(line.rstrip(".") for line in (telling or complaints or lines)[-_MOST_LINES:])
        is_told = any("fatal:" in line for line in telling) or (telling and failure == "exit status 1")
        return cls(words if is_told else f"{words} ({failure})".strip(), remarks)
