"""Runs verify's jobs from a login node. They are ordinary jobs of an ordinary user, and wait their turn."""

from __future__ import annotations

import math
import os
import pwd
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field
from typing import TypeVar

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.slurm.replies import NodeStatus
from ..slurm import member_grants
from ..slurm.hardware import gpus_in
from ..slurm.head import Head
from . import scripts
from .judging import far_slower, identity_verdict, pairs_among
from .spec import PASSED, Order, Verdicts

Key = TypeVar("Key")
# Each srun takes several of the 3,000 ports of SrunPortRange.
_AT_ONCE = 128
_JOB_MINUTES, _MEMORY_MB = 5, 512
# Two pairs are too few to say which of them is the usual one.
_FEWEST_PAIRS = 3


@dataclass(frozen=True)
class Ran:
    said: dict[str, str] = field(default_factory=dict)
    fault: str = ""

    @property
    def seconds(self) -> float:
        try:
            return float(self.said.get("seconds", ""))
        except ValueError:
            return math.nan


def first_member(head: Head) -> str:
    """On the controller. Someone whom the directory has put in an account."""
    granted = member_grants.read(head)
    return min((user for account, user in granted.keys if user not in granted.barred.get(account, ())), default="")


def try_nodes(head: Head, order: Order) -> Verdicts:
    return _Trial(head, order).verdicts()


class _Trial:
    def __init__(self, head: Head, order: Order) -> None:
        try:
            self._account = pwd.getpwnam(order.user)
        except KeyError:
            raise MusterError(
                f"There is no user {order.user} here. Name one who may submit, with -e user=NAME."
            ) from None
        if not self._account.pw_uid:
            raise MusterError("root passes where users fail. Name an ordinary user, with -e user=NAME.")
        self._head, self._order, slurm = head, order, head.slurm
        self._nodes = {node.name: node for node in slurm.nodes() if node.name in order.nodes}
        self._partitions = {name: own for name, own in slurm.partition_settings().items() if own["State"] == "UP"}
        self._may_preempt = slurm.config().get("PreemptType", "").lower() not in ("", "preempt/none")
        self._found: dict[str, dict[str, str]] = {name: {} for name in order.nodes}
        self._deadline = 0.0
        self._pair_seconds: dict[tuple[str, str], float] = {}

    def verdicts(self) -> Verdicts:
        for name, own in self._found.items():
            own["job"] = self._why_closed(self._nodes.get(name)) or PASSED
        ran = self._side_by_side(self._passed("job"), self._try_node)
        for name, each in ran.items():
            self._found[name] |= {"job": each.fault} if each.fault else self._verdicts_of(name, each.said)
        self._judge_speed({name: each.seconds for name, each in ran.items() if each.seconds > 0})
        self._judge_mpi(self._passed("job", "identity", "mpi"))
        return Verdicts(self._found)

    def _passed(self, *checks: str) -> list[str]:
        return [name for name, own in self._found.items() if all(own.get(check) == PASSED for check in checks)]

    def _why_closed(self, node: NodeStatus | None) -> str:
        if not node:
            return "Slurm has no such node"
        if not node.takes_jobs:
            return f"it takes no jobs ({node.reason or node.state})"
        return "" if self._partitions_of(node.name) else "it is in no partition that is up"

    def _partitions_of(self, name: str) -> list[str]:
        """The lowest tier first, which goes ahead of nobody. Then the default one, which people use."""

        def rank(partition: str) -> tuple[int, bool]:
            own = self._partitions[partition]
            return int(own.get("PriorityTier", "1")), own.get("Default") != "YES"

        return sorted((each for each in self._nodes[name].partitions if each in self._partitions), key=rank)

    def _try_node(self, name: str) -> Ran:
        gpus, order = gpus_in(self._nodes[name].gres), self._order
        script = scripts.for_a_node(order.user, order.nodes[name], order.module, bool(gpus))
        return self._run([name], script, *([f"--gres=gpu:{gpus}"] if gpus else []))

    def _verdicts_of(self, name: str, said: Mapping[str, str]) -> dict[str, str]:
        account, wanted = self._account, gpus_in(self._nodes[name].gres)
        ids = [account.pw_uid, *os.getgrouplist(account.pw_name, account.pw_gid)]
        found = {check: said[check] for check in ("mounts", "module", "container", "mpi") if check in said}
        if wanted:
            shown = int(said.get("gpus") or 0)
            found["gpus"] = PASSED if shown >= wanted else f"a job sees {shown} of its {wanted} GPUs"
        return {**found, "identity": identity_verdict(account.pw_name, ids, said.get("ids", ""))}

    def _judge_speed(self, seconds: dict[str, float]) -> None:
        """A slow one is measured again, and its better time counts."""
        kinds = {name: self._kind(name) for name in seconds}
        again = self._side_by_side(far_slower(seconds, kinds), lambda name: self._run([name], scripts.SPEED))
        seconds |= {name: ran.seconds for name, ran in again.items() if ran.seconds < seconds[name]}
        slow = far_slower(seconds, kinds)
        for name in seconds:
            self._found[name]["speed"] = (
                f"it computes {slow[name]:.1f} times slower than its like" if name in slow else PASSED
            )

    def _kind(self, name: str) -> object:
        node = self._nodes[name]
        return node.cpus, round(node.memory_mb / 4096), node.gres, node.features

    def _judge_mpi(self, names: Sequence[str]) -> None:
        """Both nodes of a pair that fails get another partner, to tell which of them it was."""
        pairs = pairs_among({name: self._partitions_of(name) for name in names})
        for name in set(names).difference(*pairs):
            del self._found[name]["mpi"]
        faults = self._try_pairs(pairs)
        good = {name for pair in pairs if pair not in faults for name in pair}
        suspects = {name: fault for pair, fault in faults.items() for name in pair if name not in good}
        partners = {name: partner for name in suspects if (partner := self._partner_for(name, good))}
        retried = self._try_pairs([(partner, name) for name, partner in partners.items()])
        for name, fault in suspects.items():
            self._found[name]["mpi"] = retried.get((partners[name], name), PASSED) if name in partners else fault

    def _partner_for(self, name: str, good: Collection[str]) -> str:
        own = set(self._partitions_of(name))
        return next((other for other in sorted(good) if not own.isdisjoint(self._partitions_of(other))), "")

    def _try_pairs(self, pairs: Sequence[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """What is wrong with each that fails."""
        ran = self._side_by_side(pairs, lambda pair: self._run(pair, scripts.PAIR, "--kill-on-bad-exit"))
        faults = {pair: each.fault for pair, each in ran.items() if each.fault}
        lone = "it ran as two lone ranks. Set MpiDefault: pmix in slurm_conf"
        faults |= {pair: lone for pair, each in ran.items() if not each.fault and each.said.get("size") != "2"}
        self._pair_seconds |= {pair: each.seconds for pair, each in ran.items() if pair not in faults}
        kinds = {pair: frozenset(map(self._kind, pair)) for pair in self._pair_seconds}
        slow = far_slower(self._pair_seconds, kinds, _FEWEST_PAIRS)
        faults |= {
            pair: f"messages take {slow[pair]:.1f} times as long as between their like" for pair in ran if pair in slow
        }
        return {pair: f"between {' and '.join(pair)}, {fault}" for pair, fault in faults.items()}

    def _side_by_side(self, keys: Iterable[Key], work: Callable[[Key], Ran]) -> dict[Key, Ran]:
        listed, self._deadline = list(keys), self._head.clock.monotonic() + self._order.wait_seconds
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return dict(zip(listed, pool.map(work, listed)))

    def _run(self, names: Sequence[str], script: str, *options: str) -> Ran:
        busy = Ran(
            fault=f"it was still busy after {self._order.wait_seconds} s. Raise wait_timeout, or give a reservation"
        )
        try:
            if self._may_preempt and not self._await_idle(names):
                return busy
            shared = set.intersection(*(set(self._partitions_of(name)) for name in names))
            ran = Ran()
            # The user may not be allowed into each.
            for partition in (each for each in self._partitions_of(names[0]) if each in shared):
                ran = self._srun(names, script, f"--partition={partition}", *options)
                if "Unable to allocate resources" not in ran.fault or "busy" in ran.fault:
                    break
        except MusterError as fault:
            return Ran(fault=str(fault))
        return busy if "nodes are busy" in ran.fault else ran

    def _await_idle(self, names: Sequence[str]) -> bool:
        """Where jobs preempt, one of ours might make room for itself."""
        clock, slurm = self._head.clock, self._head.slurm
        polls = clock.polls(self._deadline - clock.monotonic(), longest_pause=15)
        return any(not any(slurm.node(name).allocated_cpus for name in names) for poll in polls)

    def _srun(self, names: Sequence[str], script: str, *options: str) -> Ran:
        account, head, count = self._account, self._head, len(names)
        # Also one that got its thread late may start on a free node.
        wait = max(math.ceil(self._deadline - head.clock.monotonic()), 10)
        memory = min(_MEMORY_MB, *(self._nodes[name].memory_mb for name in names))
        command = [
            *("timeout", str(wait + 60 * _JOB_MINUTES)),
            *("setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--init-groups"),
            *(head.installation.program("srun"), "--job-name=muster-verify", f"--nodelist={','.join(names)}"),
            *(f"--nodes={count}", f"--ntasks={count}", f"--mem={memory}M", f"--time={_JOB_MINUTES}"),
            *(f"--immediate={wait}", "--chdir=/", "--quiet", *options, *self._order.options, "bash", "-c", script),
        ]
        conf = head.installation.conf_dir / "slurm.conf"
        environment = {
            "HOME": account.pw_dir,
            "USER": account.pw_name,
            **({"SLURM_CONF": str(conf)} if conf.exists() else {}),
        }
        reply = head.installation.runner.run(command, environment=environment, timeout=wait + 60 * _JOB_MINUTES + 30)
        words = " ".join(reply.stderr.replace("srun: error: ", "").split())[:300] or f"exit status {reply.status}"
        return Ran(scripts.said_in(reply.stdout), words if reply.status else "")
