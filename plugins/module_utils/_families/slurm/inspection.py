"""Slurm's part of the probe: checks this host, and gives its stages and its hardware."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._drivers.slurm.installation import Installation, release_of, running_job_ids
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._host import network, paths
from ..._host.cgroups import find_cgroups
from ..._host.gpus import find_gpus, find_nvidia_smi
from ..._host.mounts import is_mounted, mount_of
from . import pam, preflight, stages
from . import programs as site_programs
from .host import DAEMONS, SlurmHost
from .keys import KEY_NAMES, MUNGE_KEY_PATH, state_witness
from .live import Live
from .packages import installed_slurm, source_warnings
from .record import HOME, Scratch
from .render import HEADER
from .spec import SlurmFacts
from .units import unit_path

Check = Callable[[], None]
INSTALL = install_stage("Install Slurm")
BASE = Stage("base", "Put Slurm's keys, scripts and supporting services in place")
DAEMONS_STAGE = Stage("daemons", "Run Slurm's daemons on the live configuration", "Slurm's daemons to answer")


def slurm_stages(member: SlurmHost, live: Live, machine: Machine) -> Iterator[Contents]:
    """The second stage needs the cluster's keys, and the third a configuration that slurmctld has accepted."""
    if not Path("/run/systemd/system").is_dir():
        raise MusterError(f"{member.name} does not run systemd, which Muster needs. Use a host that boots with it.")
    for check in _checks_before_any_change(member, live, machine):
        machine.check(check)
    distribution, installation = machine.distribution, Installation(machine.runner, member.prefix, member.conf_dir)
    installed = installed_slurm(member, distribution, machine.runner)
    machine.warnings += source_warnings(member, distribution, installed)
    if member.package_source == "none" and not member.packages:
        installation.program("scontrol")
    facts = SlurmFacts(network.short_hostname())
    yield Contents(INSTALL, stages.install_stage(member, live, distribution, installed), facts)
    host, facts = _look_at_slurm(member, installation, machine, facts)
    for check in _checks_of_slurm(member, live, installation, host, facts):
        machine.check(check)
    has_keys = live.key_digests.keys() == set(KEY_NAMES) and not stages.has_left(member, live)
    yield Contents(BASE, stages.base_stage(member, live, host, distribution, installed) if has_keys else [], facts)
    yield Contents(
        DAEMONS_STAGE, stages.daemons_stage(member, live, host) if has_keys and live.slurm_conf_digest else []
    )


def _checks_before_any_change(member: SlurmHost, live: Live, machine: Machine) -> Iterator[Check]:
    for user in stages.wanted_users(member, live):
        holders = (user.uid and paths.user_with(user.uid), user.gid and paths.group_with(user.gid))
        yield partial(preflight.check_user, member, live, user, paths.ids_of(user.name), [h or None for h in holders])
    port = stages.controller_port(live)

    def connection_fault(address: str) -> str:
        fault = network.connection_fault(address, port)
        return fault and f"port {port}: {fault}"

    unchanged = bool(set(member.controller_addresses[:1]) & set(live.controller_addresses))
    reach = connection_fault if live.running and unchanged and not member.is_controller else None
    yield partial(
        preflight.check_controller_path, member, member.controller_addresses, network.addresses_of, reach, machine.clock
    )
    if member.has("compute"):
        key = paths.path_state(Path(MUNGE_KEY_PATH))
        ours = (read_text(Path(unit_path("slurmd"))) or "").startswith(HEADER)
        if not ours and not (key and key.digest == live.key_digests.get("munge")):
            yield partial(preflight.check_no_foreign_jobs, member, bool(running_job_ids()))
    if member.required_mounts:
        yield partial(preflight.check_mounts, member, is_mounted)
    if member.has("compute") and member.confinement:
        yield partial(preflight.check_kernel_confines, member, find_cgroups())
    if member.has("backup") and live.state_witness:
        yield partial(preflight.check_shared_state, member, live, state_witness(Path(live.state_folder, HOME)))


def _checks_of_slurm(
    member: SlurmHost, live: Live, installation: Installation, host: stages.Installed, facts: SlurmFacts
) -> Iterator[Check]:
    yield partial(preflight.check_versions, member, live, facts.versions)
    yield partial(preflight.check_plugins, member, live, installation.plugins, find_cgroups(), facts.pmix)
    yield partial(
        preflight.check_required_files, member, lambda path: Path(installation.plugin_dir or "/", path).exists()
    )
    yield partial(site_programs.check_present, member.name, member.programs, installation.conf_dir)
    unsent = [name for name in member.includes if "/" in name or not stages.fetches_configuration(member, host)]
    yield partial(preflight.check_includes, member, [str(Path(host.conf_dir, n)) for n in unsent], os.path.exists)
    if member.guards_ssh:
        yield partial(pam.check_possible, member, host.pam)


def _scratch(member: SlurmHost) -> Scratch | None:
    folder = Path(stages.for_node(member.tmp_folder, member) or "")
    # The size of a ZFS dataset shrinks as its pool fills, which would drain the node.
    if not (folder.is_absolute() and folder.is_dir()) or mount_of(folder.resolve()).kind == "zfs":
        return None
    return Scratch(member.tmp_folder, shutil.disk_usage(folder).total >> 20)


def _look_at_slurm(
    member: SlurmHost, installation: Installation, machine: Machine, facts: SlurmFacts
) -> tuple[stages.Installed, SlurmFacts]:
    names = ["scontrol", *(DAEMONS[part] for part in member.parts if part in DAEMONS)]
    programs = {name: installation.program(name) for name in names}
    # slurmdbd prints no version without its own configuration, so the clients beside it speak for it.
    speakers = {name: name if name in ("slurmctld", "slurmd") else "sinfo" for name in names[1:] or names}
    versions = {name: installation.version_of(speaker) or "" for name, speaker in speakers.items()}
    pmix = member.has("compute", "login") and installation.has_pmix()
    facts = replace(facts, has_packages=True, versions=versions, pmix=pmix)
    nvidia_smi = find_nvidia_smi()
    if member.has("compute"):
        # This makes the GPUs' device files, which a later check looks for.
        gpus, warnings = find_gpus(installation.runner, nvidia_smi)
        if not member.autodetect and "slurm_gres_conf" not in member.required_files.values():
            split = (gpu.file for gpu in gpus if gpu.slices is not None)
            warnings += [f"{file} is split by MIG. List its slices in slurm_gres_conf and Gres." for file in split]
        facts = replace(facts, hardware=installation.hardware(), gpus=list(gpus), scratch=_scratch(member))
        machine.warnings += [f"{member.name}: {warning}" for warning in warnings]
    if sackd := installation.find("sackd"):
        programs["sackd"] = sackd
    cached = paths.path_state(Path(stages.CACHED_CONF))
    host = stages.Installed(
        release=release_of(min(versions.values())),
        conf_dir=str(installation.conf_dir),
        programs=programs,
        plugins=installation.plugins,
        memory_mb=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20,
        cached_conf_digest=cached.digest if cached else "",
        nvidia_smi=nvidia_smi,
        pam=pam.read_stack() if member.guards_ssh or pam.is_ours() else {},
        ansible_users=pam.ansible_users(machine.login) if member.guards_ssh else (),
    )
    return host, facts
