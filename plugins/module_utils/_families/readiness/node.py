"""A node's part: it answers whoever asks, and under Slurm and HPC Pack it closes and opens itself."""

from __future__ import annotations

import socket
from collections.abc import Callable
from functools import partial
from threading import Thread

from ..._engine.lifecycle import Scheduler, Wanted
from ..._engine.machine import Machine
from ..._engine.schedulers import NodeOrder
from ..._host.network import short_hostname
from ..autoscale.hosts.spec import JOIN_PATH
from ..registry import scheduler_named
from ..running_jobs import jobs_on_this_host
from . import asking
from .keeping import Faults, Keeper, Log, close_and_open
from .looking import lacks
from .slurm_node import SlurmNode
from .spec import ASKED_BY_THE_HEAD, Watched

# The first of the sockets that systemd hands over.
_LISTENER = 3
_SECONDS_WHILE_READY, _SECONDS_WHILE_LACKING, _ORDER_SECONDS = 15, 5, 60
_HERE = "127.0.0.1"


def watch(watched: Watched, machine: Machine, log: Log) -> None:
    """The service. Whatever ends the answers ends it, so that systemd starts it again."""
    own = [name for name in watched.schedulers if name not in ASKED_BY_THE_HEAD]
    keepers = {name: Keeper(partial(_scheduler, name, watched, machine), machine.clock, log) for name in own}

    def look() -> str:
        lack = "; ".join(lacks(watched, machine.runner))
        for name, keeper in keepers.items() if lack else ():
            keeper.note_lack(_node_name(name, watched, machine))
        return lack

    for name, keeper in keepers.items():
        node_name = partial(_node_name, name, watched, machine)
        Thread(target=_keep_for_good, args=(keeper, node_name, watched.port), daemon=True).start()
    listener = socket.socket(fileno=_LISTENER)
    while True:
        asking.answer_next(listener, look)


def keeps_daemon_down(watched: Watched, scheduler: str, machine: Machine, log: Log) -> bool:
    """Before its daemon starts. It may if it is ready or closed, and must if it has jobs to return to."""
    if jobs_on_this_host() or not (lack := asking.ask(watched.port, _HERE)):
        return False
    log(f"error: this node is not ready: {lack}")
    # A cloud node's job starts as soon as slurmd answers, drain or not. HPC Pack's mark needs the node's own agent.
    if scheduler != "slurm" or JOIN_PATH.exists():
        return True
    with Faults(log).logged():
        node = SlurmNode(machine.runner, watched.schedulers[scheduler])
        close_and_open(node, {node.name: lack}, log)
        return False
    return True


def turns_job_away(watched: Watched, job_id: str, machine: Machine, log: Log) -> bool:
    """From Slurm's prolog. The node is closed first, or the job would come straight back."""
    if not (lack := asking.ask(watched.port, _HERE)):
        return False
    with Faults(log).logged():
        node = SlurmNode(machine.runner, watched.schedulers["slurm"])
        close_and_open(node, {node.name: lack}, log)
        return node.turn_away(job_id, machine.clock)
    return True


def _keep_for_good(keeper: Keeper, node_name: Callable[[], str], port: int) -> None:
    faults = Faults(keeper.log)
    while True:
        lack = asking.ask(port, _HERE)
        with faults.logged():
            if lack is not None and (name := node_name()):
                keeper.keep({name: lack})
        keeper.clock.sleep(_SECONDS_WHILE_LACKING if lack else _SECONDS_WHILE_READY)


def _node_name(scheduler: str, watched: Watched, machine: Machine) -> str:
    return SlurmNode(machine.runner, watched.schedulers[scheduler]).name if scheduler == "slurm" else short_hostname()


def _scheduler(name: str, watched: Watched, machine: Machine) -> Scheduler:
    if name == "slurm":
        return SlurmNode(machine.runner, watched.schedulers[name])
    return scheduler_named(name).nodes(machine, NodeOrder([], Wanted("online"), _ORDER_SECONDS))
