"""Which Slurm cluster a host is in now, whatever the inventory says."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from ..._core.errors import MusterError, some_of
from ..._core.files import read_text
from ..._core.hostlist import expand
from ..._drivers.slurm.installation import running_job_ids
from ..._engine.allegiance import Allegiance
from ..._host import paths
from ..._host.systemd import Systemd
from .host import SlurmHost
from .keys import MUNGE_KEY_PATH
from .live import Live
from .render import HEADER
from .stages import CACHED_CONF, KEPT_CONF
from .units import unit_path

_UNIT = unit_path("slurmd")
_DAEMONS = ("slurmd", "sackd", "slurmctld", "slurmdbd")


def slurm_allegiance(
    member: SlurmHost, live: Live, conf_dir: Path, node_jobs: Collection[str], systemd: Systemd
) -> Allegiance:
    """`node_jobs` are those that slurmctld has on the node that this host is to be."""
    jobs = [str(number) for number in sorted(running_job_ids())]
    unit = read_text(Path(_UNIT)) or ""
    check_keeps_its_name(member, unit, jobs)
    # A node that was adopted runs under the site's own unit until its first run.
    is_the_sites = bool(node_jobs) and not unit.startswith(HEADER) and systemd.unit("slurmd").active
    if not is_the_sites and set(jobs).isdisjoint(node_jobs):
        check_takes_no_name(member, unit, live, node_jobs)
    if member.has("primary") and live.slurm_conf_digest:
        # Its record speaks for it, whatever has been typed into its slurm.conf.
        return Allegiance(joined=True, jobs=jobs)
    texts = (read_text(Path(path)) for path in (conf_dir / "slurm.conf", CACHED_CONF, KEPT_CONF))
    conf = next(filter(None, texts), "")
    # A package may bring an example, on which no daemon runs.
    in_use = conf.startswith(HEADER) or bool(conf and any(each.active for each in systemd.units(_DAEMONS).values()))
    key = paths.path_state(Path(MUNGE_KEY_PATH))
    return judge(member, live, conf if in_use else "", key.digest if key else "", jobs)


def check_controller_keeps_name(now: str, wanted: str, live: Live) -> None:
    if live.slurm_conf_digest and now in live.controller_names and wanted not in ("", now):
        raise MusterError(
            f"Refused: its host name would change from {now} to {wanted}, and slurmctld runs only on a host that "
            f"slurm.conf names. Set hostname_name: {now}."
        )


def judge(member: SlurmHost, live: Live, conf: str, key_digest: str, jobs: list[str]) -> Allegiance:
    """`conf` is the slurm.conf that the host runs on. Two clusters may share a key, or else their names."""
    name, controllers = _names_in(conf)
    ours = {each.lower() for each in (*live.controller_names, member.primary.partition(".")[0])}
    if name and controllers and (name != (live.cluster_name or name) or controllers.isdisjoint(ours)):
        return Allegiance(other=f"the Slurm cluster {name} of {some_of(sorted(controllers))}", jobs=jobs)
    is_a_node = bool(jobs or (conf and member.has("compute")))
    if is_a_node and live.slurm_conf_digest and key_digest != live.key_digests.get("munge"):
        # One of our own may have missed a rotation, and a run mends that.
        known = conf and member.node_name in {*expand(live.nodes), *expand(live.removed)}
        if not known:
            return Allegiance(other="a Slurm cluster with another munge key", jobs=jobs)
    return Allegiance(joined=bool(conf or jobs), jobs=jobs)


def check_keeps_its_name(member: SlurmHost, slurmd_unit: str, jobs: Collection[str]) -> None:
    if jobs and (name := _node_name_in(slurmd_unit)) and member.node_name not in ("", name):
        raise MusterError(
            f"Refused: {member.name} is the node {name}, and naming it {member.node_name} would end job "
            f"{some_of(jobs)}. Set slurm_node_name: {name}, or correct ansible_host, or drain it first."
        )


def check_takes_no_name(member: SlurmHost, slurmd_unit: str, live: Live, node_jobs: Collection[str]) -> None:
    """slurmctld ends a node's jobs when a slurmd registers under its name without them."""
    name, wanted = _node_name_in(slurmd_unit), member.node_name
    if wanted not in ("", name) and (node_jobs or (name and wanted in expand(live.nodes))):
        harm = f"would end job {some_of(node_jobs)}" if node_jobs else f"would take that node's place, and drop {name}"
        raise MusterError(
            f"Refused: this machine is not the node {wanted}, and its slurmd {harm}. Check ansible_host and "
            f"slurm_node_name of {member.name}. If it replaces that machine, wait until the node has no job"
            f"{f', and delete {_UNIT} here' if name else ''}."
        )


def _node_name_in(slurmd_unit: str) -> str:
    named = re.search(r"(?m)^ExecStart=.* -N (\S+)", slurmd_unit) if slurmd_unit.startswith(HEADER) else None
    return named[1] if named else ""


def _names_in(conf: str) -> tuple[str, set[str]]:
    """A foreign file may not parse, and two settings are all that is wanted of it."""
    clusters = re.findall(r"(?im)^\s*ClusterName\s*=\s*([\w.-]+)", conf)
    hosts = re.findall(r"(?im)^\s*(?:SlurmctldHost|ControlMachine)\s*=\s*([\w.-]+)", conf)
    return "".join(clusters[-1:]).lower(), {host.lower() for host in hosts}
