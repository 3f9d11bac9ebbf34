"""Why a host cannot be what the inventory says. Each check raises with the value and the fix."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._drivers.slurm.installation import OLDEST_RELEASE, release_of
from ..._engine.resources.system import User
from ..._host.cgroups import Cgroups
from ..._host.names import is_loopback
from .host import SlurmHost
from .live import Live

# munge allows 300 s, but a job's credential lives for 120 s.
MAX_CLOCK_SKEW = 120

# The same step may restart slurmctld on the controller.
_RESTART_SECONDS = 15


def check_clock(host: str, primary: str, host_offset: Sequence[float], primary_offset: Sequence[float]) -> None:
    """Each offset is the least and the most by which that clock can be ahead of the Ansible control node's."""
    ahead, behind = host_offset[0] - primary_offset[1], primary_offset[0] - host_offset[1]
    if max(ahead, behind) > MAX_CLOCK_SKEW:
        raise MusterError(
            f"The clock of {host} is {max(ahead, behind):.0f} s {'ahead of' if ahead > 0 else 'behind'} that of "
            f"{primary}, and munge and Slurm need them within {MAX_CLOCK_SKEW} s. Set both from one time server."
        )


def check_user(
    member: SlurmHost, live: Live, wanted: User, found: tuple[int, int] | None, holders: Sequence[str | None]
) -> None:
    """`holders` are the user and the group that have the wanted ids on this host."""
    variable = "slurm_munge" if wanted.name == "munge" else "slurm"
    if found is None:
        for kind, number, holder in zip(("uid", "gid"), (wanted.uid, wanted.gid), holders):
            if holder not in (None, wanted.name):
                raise MusterError(
                    f"{member.name} needs the {kind} {number} for {wanted.name}, and {holder} has it. "
                    f"Free it, or set {variable}_{kind} to one that is free on every host."
                )
        return
    for kind, number in zip(("uid", "gid"), found):
        if (pinned := member.ids.get(f"{variable}_{kind}", number)) != number and wanted.name in (
            member.slurm_user,
            "munge",
        ):
            raise MusterError(
                f"{wanted.name} has the {kind} {number} on {member.name}, and {variable}_{kind} is {pinned}. "
                "Muster never renumbers a user: change the variable, or renumber the user and its files."
            )
    if wanted.name == member.slurm_user and live.slurm_ids and found[0] != live.slurm_ids[0]:
        raise MusterError(
            f"{wanted.name} has the uid {found[0]} on {member.name} and {live.slurm_ids[0]} on {member.primary}, so "
            "this host would refuse the controller's orders. "
            f"Run `usermod --uid {live.slurm_ids[0]} {wanted.name}` there."
        )


def check_controller_path(
    member: SlurmHost,
    addresses: Sequence[str],
    resolve: Callable[[str], list[str]],
    connection_fault: Callable[[str], str] | None,
    clock: Clock,
) -> None:
    """`connection_fault` is None while there is no slurmctld to reach."""
    for address in addresses:
        found = resolve(address)
        if not found or (not member.is_controller and all(map(is_loopback, found))):
            what = f"resolves the controller's address {address} to itself" if found else f"cannot resolve {address}"
            raise MusterError(
                f"{member.name} {what}. Put the controller in DNS or /etc/hosts, "
                "or set the controller's slurm_address to one that every host reaches."
            )
    if not connection_fault:
        return
    for _poll in clock.polls(_RESTART_SECONDS):
        fault = connection_fault(addresses[0])
        if not (fault and all(map(connection_fault, addresses[1:]))):
            return
    raise MusterError(
        f"{member.name} cannot reach slurmctld at {addresses[0]}: {fault}. "
        "Open the port in the firewall, or set the controller's slurm_address to one that this host reaches."
    )


def check_kernel_confines(member: SlurmHost, cgroups: Cgroups) -> None:
    if cgroups.missing:
        raise MusterError(
            f"{member.name} cannot confine jobs: its cgroup v{cgroups.version} controllers "
            f"{', '.join(cgroups.missing)} are missing or read-only. Enable them, or set slurm_confinement: false to "
            "let jobs use any core, memory or GPU."
        )


def check_versions(member: SlurmHost, live: Live, versions: Mapping[str, str]) -> None:
    for program, version in versions.items():
        if release_of(version) < OLDEST_RELEASE:
            raise MusterError(
                f"{member.name} has {program} {version}. Install Slurm 22.05 or later: see slurm_repository."
            )
        if not live.version:
            continue
        own, controller = release_of(version), release_of(live.version)
        wrong = {"slurmdbd": own < controller, "slurmctld": own != controller}.get(program, own > controller)
        if wrong:
            raise MusterError(
                f"{member.name} has {program} {version}, which is {'newer' if own > controller else 'older'} than "
                f"slurmctld {live.version} on {member.primary} and cannot work with it. "
                "Install the controller's version."
            )


def check_plugins(member: SlurmHost, live: Live, plugins: Collection[str], cgroups: Cgroups, pmix: bool) -> None:
    needed: dict[str, str] = {}
    if member.has("compute"):
        needed |= {f"gpu_{name}": f"AutoDetect={name}. Drop it from slurm_gres_conf" for name in member.autodetect}
    if member.has("compute") and member.confinement:
        needed[f"cgroup_v{cgroups.version}"] = "confinement on this kernel. Set slurm_confinement: false"
    if member.has("rest"):
        needed["auth_jwt"] = "slurmrestd. Take the host out of slurm_rest"
    for plugin, need in needed.items():
        if plugins and plugin not in plugins:
            raise MusterError(
                f"Slurm on {member.name} lacks the plugin {plugin}, needed for {need}, or install a build that has it."
            )
    if member.has("compute") and live.settings.get("MpiDefault", "").startswith("pmix") and not pmix:
        raise MusterError(
            f"The cluster has MpiDefault=pmix, and Slurm on {member.name} cannot load PMIx, so every step would fail. "
            "Install the PMIx library and plugin there, or set MpiDefault: none in slurm_conf."
        )


def check_required_files(member: SlurmHost, exists: Callable[[str], bool]) -> None:
    for path, variable in member.required_files.items():
        if not exists(path):
            raise MusterError(f"{member.name} lacks {path}, which {variable} names. Install it, or correct {variable}.")


def check_mounts(member: SlurmHost, is_mounted: Callable[[str], bool]) -> None:
    for path in member.required_mounts:
        if not is_mounted(path):
            raise MusterError(
                f"{member.name} has nothing mounted on {path}, so slurmd would not start. "
                "Mount it, or correct slurm_required_mounts."
            )


def check_includes(member: SlurmHost, unsent: Sequence[str], exists: Callable[[str], bool]) -> None:
    for path in unsent:
        # Slurm puts the cluster's name in the place of %c.
        if "%c" not in path and not exists(path):
            raise MusterError(
                f"{member.name} lacks {path}, which slurm.conf includes, so no Slurm command would run there. "
                "Have the program that writes it put it on this host too."
            )


def check_shared_state(member: SlurmHost, live: Live, witness: str) -> None:
    if witness != live.state_witness:
        raise MusterError(
            f"{member.name} does not see the same {live.state_folder} as {member.primary}, so it would take over with "
            "no jobs. Mount one shared folder there on both, or take the host out of slurm_controller."
        )


def check_no_foreign_jobs(member: SlurmHost, steps_running: bool) -> None:
    if steps_running:
        raise MusterError(
            f"{member.name} runs jobs of a Slurm cluster that Muster did not build, and a new munge key would end "
            "them. Drain it there, and run again when it is empty."
        )
