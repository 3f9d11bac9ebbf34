"""What Slurm shows the user who asks. Each thing is asked for at most once, and only if an answer needs it."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from ..._core.errors import MusterError
from ..._core.hostlist import expand
from ..._core.records import dataclass
from ..._drivers.slurm import limits
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.holders import Holder, parse_holders
from ..._drivers.slurm.replies import NodeStatus, listed, pairs_in, seconds_in
from ..._drivers.slurm.windows import window_in
from . import words

FIELDS = (
    *("JobID", "JobArrayID", "UserName", "Account", "QOS", "Partition", "State", "Reason", "Dependency", "TimeLimit"),
    *("NumNodes", "NumCPUs", "MinCpus", "MinMemory", "tres-alloc", "tres-per-node", "Feature", "ReqNodes", "ExcNodes"),
    *("NodeList", "Reservation", "Licenses", "EligibleTime", "StartTime", "PriorityLong", "admin_comment", "Name"),
)
_NOTHING = ("(null)", "N/A", "n/a")


@dataclass(frozen=True)
class Answer:
    cause: str
    advice: str = ""
    command: str = ""  # that carries the advice out


@dataclass(frozen=True)
class Queued:
    """One job, with FIELDS in squeue's words."""

    shown: dict[str, str]

    def __getitem__(self, key: str) -> str:
        return "" if self.shown[key] in _NOTHING else self.shown[key]

    def number(self, key: str) -> int:
        """The lower end of a range, and 0 for a word."""
        text = self[key].partition("-")[0]
        return int(text) if text.isdecimal() else 0

    def hosts(self, key: str) -> set[str]:
        return set(expand(self[key]))

    @property
    def partitions(self) -> tuple[str, ...]:
        return listed(self["Partition"])

    @property
    def seconds(self) -> int | None:
        return seconds_in(self["TimeLimit"])

    @property
    def asked(self) -> dict[str, int]:
        return limits.amounts(self["tres-alloc"])

    @property
    def target(self) -> str:
        """For scontrol. The plain id of an array's task may name the whole array."""
        return self["JobArrayID"].partition("_[")[0]

    def update(self, setting: str) -> str:
        return f"scontrol update JobId={self.target} {setting}"


class Other(NamedTuple):
    """A job of the whole queue, which may be very long."""

    id: str
    label: str
    user: str
    account: str
    qos: str
    partition: str
    state: str
    priority: str
    reason: str


class View:
    def __init__(self, slurm: Slurm, now: float) -> None:
        self.slurm, self.now = slurm, now

    def jobs(self, *options: str) -> list[Queued]:
        try:
            return list(map(Queued, self.slurm.job_fields(FIELDS, *options)))
        except MusterError as fault:
            if "Invalid job id" in str(fault):
                return []
            raise

    @cached_property
    def queue(self) -> list[Other]:
        # The reason comes last, since it may quote a user's text.
        listing = ("--all", "--noheader", "--sort=i", "--format=%A|%i|%u|%a|%q|%P|%t|%Q|%r")
        rows = (line.split("|", 8) for line in self.slurm.printed("squeue", *listing).splitlines())
        return [Other(*row) for row in rows if len(row) == len(Other._fields)]

    @cached_property
    def nodes(self) -> list[NodeStatus]:
        return self.slurm.nodes()

    @cached_property
    def partitions(self) -> dict[str, dict[str, str]]:
        return self.slurm.partition_settings()

    @cached_property
    def reservations(self) -> list[dict[str, str]]:
        """A window of Muster's has its planned end, and what the admin has said of it."""
        found = []
        for line in self._lines("reservations", "ReservationName"):
            window = window_in(line)
            planned = {"Planned": str(window.end), "Message": window.message} if window else {}
            found.append({**pairs_in(line.partition(" Comment=")[0]), **planned})
        return found

    @cached_property
    def licenses(self) -> list[dict[str, str]]:
        return list(map(pairs_in, self._lines("licenses", "LicenseName")))

    @cached_property
    def config(self) -> dict[str, str]:
        return self.slurm.config()

    @cached_property
    def holders(self) -> list[Holder]:
        return list(parse_holders(self.slurm.printed("scontrol", "--oneliner", "show", "assoc_mgr", "flags=assoc,qos")))

    def lineage(self, account: str, user: str) -> list[Holder]:
        """That user's associations in the account, and then each account up to the root."""
        own = [each for each in self.holders if not each.qos and each.account == account and each.user == user != ""]
        accounts = {each.account: each for each in self.holders if not (each.qos or each.user)}
        while account in accounts:
            own.append(accounts.pop(account))
            account = own[-1].parent
        return own

    def refilling(self) -> str:
        """How minutes that have been used come back."""
        config, ways = self.config, []
        if config.get("PriorityType") == "priority/multifactor":
            half_life = seconds_in(config.get("PriorityDecayHalfLife", ""))
            period = config.get("PriorityUsageResetPeriod", "NONE").lower()
            ways += [f"halves every {words.duration(half_life)}"] if half_life else []
            ways += [f"is reset {period}"] if period not in ("none", "now") else []
        return f"Usage {' and '.join(ways)}." if ways else "Usage neither decays nor is reset."

    def _lines(self, what: str, first_key: str) -> list[str]:
        lines = self.slurm.printed("scontrol", "--oneliner", "show", what).splitlines()
        return [line for line in lines if line.startswith(f"{first_key}=")]
