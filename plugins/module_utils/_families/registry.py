"""Every family. To add one, give it a folder with family.py and argument_specs.yml, and a line here."""

from __future__ import annotations

from functools import cache
from graphlib import TopologicalSorter

from .._engine.calls import resolve
from .._engine.family import AnyFamily
from .._engine.schedulers import AnyScheduler

NAMES = (
    "hostname",
    "cluster_base",
    "directory",
    "cluster_packages",
    "cluster_mounts",
    "software",
    "readiness",
    "certificates",
    "autoscale",
    "slurm",
    "pbs",
    "gridengine",
    "hpcpack",
    "slurm_backups",
    "apps",
    "telemetry",
    "portal",
)


def family_named(name: str) -> AnyFamily:
    family: AnyFamily = resolve(f"_families.{name}.family:FAMILY")
    return family


def scheduler_named(name: str) -> AnyScheduler:
    family: AnyScheduler = resolve(f"_families.{name}.family:FAMILY")
    return family


@cache
def families() -> tuple[AnyFamily, ...]:
    """Each comes after those that it names, and otherwise as listed."""
    order = TopologicalSorter({name: family_named(name).after for name in NAMES})
    order.prepare()
    ready: list[str] = []
    ordered = []
    while order.is_active():
        ready = sorted([*ready, *order.get_ready()], key=NAMES.index)
        ordered.append(family_named(ready[0]))
        order.done(ready.pop(0))
    return tuple(ordered)
