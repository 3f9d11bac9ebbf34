"""What an admin asks of Slurm's cloud nodes by hand. Slurm is told, and the cycle then makes the VMs agree."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..._core.errors import MusterError, did_you_mean
from ..._core.hostlist import expand, fold
from ..._drivers.slurm.installation import release_of
from ..._drivers.slurm.replies import NodeStatus
from .memory import Memory
from .plan import ORDERED_DRAIN, OUR_DRAIN
from .slurm_cycle import SlurmScaler
from .slurm_dynamic import is_cloud_node

_ASLEEP = {"POWERED_DOWN", "POWERING_DOWN"}
_WAKING = {"POWER_UP", "POWERING_UP"}
_NOT_AN_ADMINS = (OUR_DRAIN, ORDERED_DRAIN, "ResumeTimeout reached", "Not responding", "Node unexpectedly rebooted")


def cloud_nodes(scaler: SlurmScaler, hostlist: str) -> list[NodeStatus]:
    """The cloud nodes that a host list names. * is all of them."""
    known = {each.name: each for each in scaler.slurm.nodes() if is_cloud_node(each)}
    names = list(known) if hostlist.strip() == "*" else list(dict.fromkeys(expand(hostlist)))
    if not names:
        raise MusterError("No node is selected, and that never means all. Give --node-list a host list, or *.")
    if unknown := [name for name in names if name not in known]:
        hint = did_you_mean(unknown[0], list(known)[:200])
        raise MusterError(f"Slurm has no cloud node {fold(unknown)}. Nothing was changed.{hint}")
    return [known[name] for name in names]


def resume(scaler: SlurmScaler, nodes: Sequence[NodeStatus]) -> list[str]:
    """Has Slurm power the nodes up, and gives those that were not up or on their way."""
    due = []
    for node in nodes:
        if "POWERING_DOWN" in node.flags:
            scaler.faults.append(f"{node.name} is still powering down. Run this again when its VM has stopped.")
        elif "POWERED_DOWN" in node.flags and node.state == "DOWN":
            scaler.faults.append(f"{node.name} is down ({node.reason}). `muster scale return_to_idle` may lift that.")
        elif "POWERED_DOWN" in node.flags:
            due.append(node.name)
    scaler.slurm.power_up(due)
    return due


def wait_for_resume(scaler: SlurmScaler, names: Sequence[str], timeout: float) -> None:
    own, awaited = set(names), list[NodeStatus]()
    for _poll in scaler.clock.polls(timeout, longest_pause=5):
        nodes = [each for each in scaler.slurm.nodes() if each.name in own]
        awaited = [each for each in nodes if _WAKING & set(each.flags) and each.state != "DOWN"]
        if not awaited:
            break
    for node in nodes:
        if node in awaited:
            scaler.faults.append(f"{node.name} is not up after {timeout:g} s. `muster scale nodes` says why.")
        elif _ASLEEP & set(node.flags) or node.state == "DOWN":
            scaler.faults.append(f"{node.name} is not up ({node.reason or 'it is powered down'}).")


def suspend(scaler: SlurmScaler, nodes: Sequence[NodeStatus]) -> list[str]:
    """Has Slurm power each node down once it is empty, and gives those that were up."""
    kept = {vm.name.lower() for vm in scaler.cloud.nodes() if vm.keep_alive}
    kept.update(map(str.lower, Memory.load(scaler.memory_path).kept_by_hand))
    awake = [node for node in nodes if not _ASLEEP & set(node.flags)]
    if guarded := [node.name for node in awake if node.name.lower() in kept]:
        scaler.faults.append(
            f"{fold(guarded)} is kept alive, so it stays up. Lift that with `keep_alive --remove`, or in CycleCloud."
        )
    due = [node for node in awake if node.name not in guarded]
    # An admin's own reason stays.
    open_nodes = [node.name for node in due if node.takes_jobs or node.reason.startswith(OUR_DRAIN)]
    scaler.slurm.drain(open_nodes, f"{ORDERED_DRAIN}suspend")
    scaler.slurm.power_down_when_idle([node.name for node in due])
    return [node.name for node in due]


def return_to_idle(scaler: SlurmScaler) -> list[str]:
    """Lets the nodes be tried again at once that failed to boot or lost their VM, and gives them."""
    live = {vm.name.lower() for vm in scaler.cloud.nodes() if vm.heading == "Started"}
    due = []
    for node in scaler.slurm.nodes():
        if not is_cloud_node(node) or not _ASLEEP & set(node.flags) or node.takes_jobs:
            continue
        if not node.reason.startswith(_NOT_AN_ADMINS):
            scaler.warnings.append(f"{node.name} stays out, since someone took it out ({node.reason}).")
        elif node.name.lower() in live:
            scaler.warnings.append(f"{node.name} stays out while it has a VM. A cycle stops that, unless kept alive.")
        else:
            due.append(node.name)
    scaler.slurm.resume(due)
    return due


def keep_alive(scaler: SlurmScaler, names: Sequence[str], how: str) -> list[str]:
    """Adds to, removes from or sets the nodes that are kept up by hand, and gives them.

    Whatever else is in SuspendExcNodes stays: the static nodes are there, and Slurm would power them down.
    """
    if active := scaler.who_scales_instead():
        raise MusterError(f"The list is kept by the controller that scales, which is {active}. Run this there.")
    config, memory = scaler.slurm.config(), Memory.load(scaler.memory_path)
    if release_of(config["SLURM_VERSION"]) < (23, 2):
        raise MusterError("Slurm before 23.02 cannot be told this. Add the nodes to SuspendExcNodes in slurm_conf.")
    excluded = set(expand(re.sub(r":[0-9]+", "", config.get("SuspendExcNodes", ""))))
    # A dynamic node may have been deleted since.
    before, named = {node.name for node in scaler.slurm.nodes()}.intersection(memory.kept_by_hand), set(names)
    after = {"add": before | named, "remove": before - named, "set": named}[how]
    let_go = (named if how == "remove" else before - after) & excluded
    if let_go and (in_cloud := let_go & {vm.name.lower() for vm in scaler.cloud.nodes() if vm.keep_alive}):
        scaler.warnings.append(f"{fold(in_cloud)} stays up, since it has KeepAlive in CycleCloud.")
        let_go -= in_cloud
    memory.kept_by_hand, memory.kept_alive = sorted(after), sorted(set(memory.kept_alive) - let_go)
    memory.save(scaler.memory_path)
    scaler.slurm.exclude_from_suspend(after - excluded, let_go)
    return memory.kept_by_hand
