"""The changes that Slurm accepts, and that end jobs or take away what it has promised them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from ..._core.errors import some_of
from ..._core.hostlist import expand, fold
from ..._drivers.slurm.commitments import Reservation, license_names
from ..._drivers.slurm.conffile import SlurmConf, parse_line
from ..._drivers.slurm.installation import release_of
from ..._drivers.slurm.replies import Job
from ..._host.network import addresses_of
from . import budgets
from .account_tree import Tree, observe
from .changes import Configuration, changed_keys, reshaped_nodes
from .harm import (
    DRAIN_IT,
    Harm,
    Hazard,
    Queue,
    changing,
    check_harmless,
    ended,
    ending,
    ends_jobs_on,
    ends_jobs_that,
    ends_jobs_using,
    number,
    objections,
    stranded,
)
from .more_files import JOB_CONTAINER
from .releases import NAMESPACE_KEYS, namespace_plugins, new_keys

__all__ = ["RELEASE_RESERVATION", "Queue", "check_harmless", "hazards", "objections", "reserved", "reshaping"]

RELEASE_RESERVATION = "Change or delete the reservation with scontrol first."
_ENDS_EVERY_JOB = ("StateSaveLocation", "SelectType", "SwitchType")
_ENDS_RUNNING_JOBS = (
    *("AuthType", "CredType", "SlurmdSpoolDir", "SlurmctldPort", "SlurmdPort"),
    *("ProctrackType", "JobAcctGatherType", "TLSType", "HashPlugin"),
)
# Of cgroup.conf. slurmd would look for its running jobs in the wrong place.
_MOVES_CGROUPS = {"CgroupSlice": "system.slice", "CgroupJobIdPaths": "no", "CgroupMountpoint": "/sys/fs/cgroup"}


def hazards(before: Configuration, after: Configuration) -> list[Hazard]:
    # Not at the top, since a run that changes nothing has no use for them.
    from . import cutting_off, memory_limits, short_timeouts, stalling, step_limits

    kinds = (
        *(_lost_state, _lost_surroundings, _too_new, _lost_places, _lost_room),
        *(_node_states, _moved_nodes, _lower_limits, _enforcement),
        *(cutting_off.hazards, short_timeouts.hazards, memory_limits.hazards, step_limits.hazards, stalling.hazards),
    )
    return [hazard for kind in kinds for hazard in kind(before, after)]


def reshaping(before: Configuration, after: Configuration) -> list[Hazard]:
    """The hazard of changing nodes' processors or GRES. It is apart from the rest, since it fails only those nodes."""
    names = reshaped_nodes(before, after)
    return [Hazard(f"changing the processors or GRES of {fold(names)}", ends_jobs_on(names), DRAIN_IT)] if names else []


def reserved(change: str, holds: Callable[[Reservation], bool]) -> Hazard:
    def harm(queue: Queue) -> Harm | None:
        names = some_of(each.name for each in queue.reservations if holds(each))
        words = f"shrink or delete the reservation {names}, and leave its jobs waiting for good"
        return Harm(words) if names else None

    return Hazard(change, harm, RELEASE_RESERVATION)


def _lost_state(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    old, new, keys = before.conf, after.conf, changed_keys(before, after)
    everywhere = tuple(old.partitions)
    for key in (*_ENDS_EVERY_JOB, *_ENDS_RUNNING_JOBS):
        if key.lower() not in keys or (old.get(key), new.get(key)) == ("select/cons_res", "select/cons_tres"):
            continue
        if key in _ENDS_EVERY_JOB:
            way = "Keep the old value until the queue is empty."
            yield Hazard(changing(key, old, new), ends_jobs_that(lambda job: True), way, everywhere)
        else:
            way = "Drain every node first."
            yield Hazard(changing(key, old, new), ends_jobs_that(lambda job: bool(job.nodes)), way, everywhere)


def _lost_surroundings(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    """A job's later steps must find the namespace and the cgroups that it started in."""
    both = (before, after)
    values = {" or ".join(NAMESPACE_KEYS): [namespace_plugins(each.conf) or "none" for each in both]}
    for key, default in _MOVES_CGROUPS.items():
        values[key] = [each.cgroup_conf.get(key, default).rstrip("/") for each in both]
    changes = [f"{name} from {old} to {new}" for name, (old, new) in values.items() if old.lower() != new.lower()]
    if namespace_plugins(before.conf) and JOB_CONTAINER in changed_keys(before, after):
        changes.append(JOB_CONTAINER)
    for change in changes:
        ends = ends_jobs_that(lambda job: bool(job.nodes))
        yield Hazard(f"changing {change}", ends, "Drain every node first.", tuple(before.conf.partitions))


def _too_new(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    """The controller checks a configuration with its own release, and a node that an upgrade left has an older one."""

    def harm(release: tuple[int, int], queue: Queue) -> Harm | None:
        awake = [node for node in queue.nodes if node.responding and "POWERED_DOWN" not in node.flags]
        older = fold(node.name for node in awake if node.version[:1].isdigit() and release_of(node.version) < release)
        return Harm(f"stop slurmd and every srun on {older}, whose Slurm does not know it") if older else None

    had = dict(new_keys(before.conf, before.cgroup_conf))
    for key, release in new_keys(after.conf, after.cgroup_conf):
        if key not in had:
            way = f"It needs Slurm {release[0]}.{release[1]:02} on every node: run the playbook upgrade first."
            yield Hazard(f"setting {key}", partial(harm, release), way)


def _lost_places(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    old, new = before.conf, after.conf
    if dropped := tuple(name for name in old.partitions if name not in new.partitions):
        change = f"dropping partition {', '.join(dropped)}"
        yield reserved(change, lambda each: each.partition in dropped)
        way = "Keep it with State: DRAIN until its jobs have ended, or move them with scontrol update."
        yield Hazard(change, ends_jobs_using(dropped, lambda job: job.partitions), way, dropped)
    if gone := old.nodes.keys() - new.nodes.keys():
        yield reserved(f"removing {fold(gone)}", lambda each: not gone.isdisjoint(each.nodes))
        way = "Remove it with slurm_node, which drains first."
        yield Hazard(
            f"removing {fold(gone)}", ends_jobs_using(gone, lambda job: (*job.nodes, *job.required_nodes)), way
        )
    if lost := sorted(set(old.get("GresTypes").split(",")) - {*new.get("GresTypes").split(","), ""}):
        way = "Keep it in GresTypes until those jobs have ended."
        yield Hazard(
            f"dropping {', '.join(lost)} from GresTypes",
            ends_jobs_using(lost, lambda job: job.gres),
            way,
            tuple(old.partitions),
        )
    if licenses := set(license_names(old.get("Licenses"))) - set(license_names(new.get("Licenses"))):
        change = f"dropping {', '.join(sorted(licenses))} from Licenses"
        yield reserved(change, lambda each: not licenses.isdisjoint(each.licenses))


def _lost_room(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    """slurmctld loads its fixed nodes first, and forgets the dynamic ones that MaxNodeCount then has no room for."""
    had, has = (max(number(each.conf.get("MaxNodeCount"), 0) - len(each.conf.nodes), 0) for each in (before, after))

    def harm(queue: Queue) -> Harm | None:
        dynamic = {node.name for node in queue.nodes if node.dynamic} - after.conf.nodes.keys()
        uses = ends_jobs_using(dynamic, lambda job: (*job.nodes, *job.required_nodes))
        return uses(queue) if len(dynamic) > has else None

    if has < had:
        way = "Raise slurm_max_nodes, or delete dynamic nodes with scontrol first."
        yield Hazard(f"leaving room for {has:g} dynamic nodes under MaxNodeCount", harm, way)


def _node_states(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    """The hazards of a declared node state.

    DOWN is applied at every load, also to a node that has been resumed since. The others only when they are new.
    """
    old, new = _declared_states(before.conf), _declared_states(after.conf)
    for state in ("DOWN", "FUTURE", "CLOUD"):
        names = [name for name in before.conf.nodes if new.get(name, "").startswith(state)]
        if names := [name for name in names if state == "DOWN" or not old[name].startswith(state)]:
            yield Hazard(f"giving {fold(names)} the state {state}", ends_jobs_on(names), DRAIN_IT)


def _declared_states(conf: SlurmConf) -> dict[str, str]:
    states = {name: node.get("state", "").upper() for name, node in conf.nodes.items()}
    for line in map(dict, map(parse_line, conf.settings.get("downnodes", []))):
        if (state := line.get("state", "DOWN").upper()) != "UNKNOWN":
            states.update(dict.fromkeys(expand(line["downnodes"]), state))
    return states


def _moved_nodes(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    places = {name: (_place(before.conf, name), _place(after.conf, name)) for name in after.conf.nodes}
    moved = {name: pair for name, pair in places.items() if before.conf.nodes.get(name) and pair[0] != pair[1]}

    def harm(queue: Queue) -> Harm | None:
        busy = {name for job in queue.jobs for name in job.nodes if name in moved}
        # A node that cannot be reached where it is has nothing to lose.
        lost = [name for name in busy if name not in queue.silent_nodes and not _same_place(*moved[name])]
        return ends_jobs_on(lost)(queue)

    if moved:
        shown = some_of(f"{name} from {':'.join(old)} to {':'.join(new)}" for name, (old, new) in moved.items())
        yield Hazard(f"changing the address of {shown}", harm, f"Check slurm_address. {DRAIN_IT}")


def _place(conf: SlurmConf, name: str) -> tuple[str, str]:
    node = conf.nodes.get(name, {})
    return node.get("nodeaddr") or node.get("nodehostname") or name, conf.slurmd_port(name)


def _same_place(old: tuple[str, str], new: tuple[str, str]) -> bool:
    return old[1] == new[1] and bool(set(addresses_of(new[0])[:1]) & set(addresses_of(old[0])))


def _lower_limits(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    old, new = before.conf, after.conf
    most = _most_jobs(new)
    if most < _most_jobs(old):
        key = next((key for key in ("MaxJobCount", "MaxJobId") if old.get(key) != new.get(key)), "FirstJobId")
        way = "Keep the old value until the queue is shorter."
        yield Hazard(changing(key, old, new), partial(_overflow, most), way, tuple(old.partitions))
    grace = {name: _overtime(new, name) for name in old.partitions if _overtime(new, name) < _overtime(old, name)}
    if grace:
        way = "Keep the old value until they have ended, or raise their time limits with scontrol update."
        yield Hazard(f"lowering OverTimeLimit of partition {', '.join(grace)}", partial(_overrun, grace), way)


def _most_jobs(conf: SlurmConf) -> float:
    """Slurm lowers MaxJobCount to the number of job ids."""
    ids = number(conf.get("MaxJobId"), 0x03FF0000) - number(conf.get("FirstJobId"), 1) + 1
    return min(number(conf.get("MaxJobCount"), 10000), ids)


def _overflow(most: float, queue: Queue) -> Harm | None:
    """The harm of a lower MaxJobCount.

    slurmctld loads jobs until one more would reach the limit, and kills or forgets the rest.
    """
    count = queue.slurm.job_count()
    if count + 1 < most:
        return None
    newest = ended(sorted(queue.jobs, key=lambda job: -job.id))
    labels = some_of(job.label for job in newest)
    return Harm(f"drop some of {count} jobs, array tasks and those just ended counted, and so end job {labels}", newest)


def _overtime(conf: SlurmConf, partition: str) -> float:
    return number(conf.partitions.get(partition, {}).get("overtimelimit") or conf.get("OverTimeLimit"), 0)


def _overrun(grace: Mapping[str, float], queue: Queue) -> Harm | None:
    used = {job_id: given.used_seconds for job_id, given in queue.slurm.allocations().items()}

    def is_over(job: Job) -> bool:
        minutes = min((grace[name] for name in job.partitions if name in grace), default=math.inf)
        return used.get(job.id, 0) >= (job.time_limit_seconds or math.inf) + 60 * minutes

    return ends_jobs_that(is_over)(queue)


def _enforcement(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    key = "AccountingStorageEnforce"
    old, new = before.conf.get(key), after.conf.get(key)
    old_qos, new_qos = ({n: p.get("qos", "") for n, p in each.conf.partitions.items()} for each in (before, after))

    def tree(queue: Queue) -> Tree:
        has_accounts = before.conf.get("AccountingStorageType").endswith("slurmdbd")
        return observe(queue.slurm, before.conf.get("ClusterName").lower()) if has_accounts else Tree()

    def over_budget(queue: Queue) -> Harm | None:
        found = tree(queue) if any(job.nodes for job in queue.jobs) else Tree()
        rules = budgets.Rules(found, old, old_qos), budgets.Rules(found, new, new_qos)
        return ending(*budgets.reaching(*rules, queue.jobs, queue.slurm))

    def unplaced(queue: Queue) -> Harm | None:
        waiting = [job for job in queue.jobs if not job.nodes]
        known = set(tree(queue).ids.values()) if waiting else set()
        users = {user for account, user in known}
        lost = [
            j for j in waiting if not ((j.account, j.user.lower()) in known if j.account else j.user.lower() in users)
        ]
        if not lost:
            return None
        whose = some_of(sorted({job.user for job in lost}))
        words = f"strand job {some_of(job.label for job in lost)}, since {whose} has no such association"
        return Harm(words, stranded(lost, "InvalidAccount"), only_strands=True)

    if budgets.ends_running_jobs(new) and not budgets.ends_running_jobs(old):
        yield Hazard(changing(key, before.conf, after.conf), over_budget, budgets.WAY_THROUGH)
    elif budgets.ends_running_jobs(new) and (named := [n for n in old_qos if new_qos.get(n, "") != old_qos[n]]):
        yield Hazard(f"changing the QOS of partition {', '.join(named)}", over_budget, budgets.WAY_THROUGH)
    if "associations" in budgets.enforced(new) - budgets.enforced(old):
        way = "Give them one in slurm_accounts first, and enforce it in the next run."
        yield Hazard(changing(key, before.conf, after.conf), unplaced, way)
