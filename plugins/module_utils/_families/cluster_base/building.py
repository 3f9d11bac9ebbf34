"""The order in which the machines are built."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._core.errors import MusterError, some_of
from ..._engine.family import Family
from ..._engine.running.caller import UnreachableError
from ..._engine.running.converging import facts_of, latest_look, look_step, stage_step
from ..._engine.running.run import Run
from ..._engine.running.steps import Once, Step
from .ids import find_ids
from .spec import BaseFacts, BaseHost, FoundIds, Machines
from .stages import DAEMONS, INSTALL, MOUNTS, PEOPLE

BaseFamily = Family[Machines, BaseHost]


def id_looks(cluster: Machines) -> list[Once]:
    def take(run: Run) -> None:
        # The other hosts can go on without it, unless they lack a user.
        with suppress(UnreachableError):
            if cluster.declared_ids:
                run.note(FoundIds(run.store.attach(run.on(cluster.id_host).call(find_ids, cluster.declared_ids))))

    return [Once("The users' ids", take, cluster.id_host)] if cluster.id_host else []


def machine_steps(family: BaseFamily) -> list[Step]:
    return [
        look_step(family, "Look at the machines again, now that they have their names"),
        Once("See that every machine can go on", partial(_check_all, family)),
        replace(stage_step(family, INSTALL), take=partial(_install, family)),
        replace(stage_step(family, DAEMONS), take=partial(_serve, family)),
        stage_step(family, MOUNTS),
        stage_step(family, PEOPLE),
    ]


def _facts(family: BaseFamily, run: Run, host: str) -> BaseFacts:
    return facts_of(run, family, host, BaseFacts) or BaseFacts()


def _check_all(family: BaseFamily, run: Run) -> None:
    """Ids and /home must agree everywhere, so one host's fault stops them all."""
    storage, faults = run.cluster(family).storage_host, []
    for host in run.hosts(family):
        if fault := latest_look(run, family, host).fault:
            faults.append(fault if host in fault else f"{host}: {fault}")
        elif not run.is_alive(storage) and (fault := _facts(family, run, host).storage_fault):
            faults.append(
                f"{host} cannot mount /home: {storage} is down or not in this run, and its NFS port says "
                f"{fault}. Run site.yml with that host."
            )
    if faults:
        raise MusterError(f"{some_of(faults, 5, ' ')} Nothing was changed.")


def _install(family: BaseFamily, run: Run, host: str) -> None:
    gets_driver = _facts(family, run, host).gets_nvidia_driver
    stage_step(family, INSTALL).take(run, host)
    if gets_driver and not run.dry_run:
        run.advise("Reboot {hosts} to load NVIDIA's driver, and run site.yml again to find the GPUs.", host)


def _serve(family: BaseFamily, run: Run, host: str) -> None:
    stage_step(family, DAEMONS).take(run, host)
    # The home of Ansible's own user may have moved.
    if any(each.changes for each in run.outcomes) and not run.dry_run:
        run.link.reconnect()
