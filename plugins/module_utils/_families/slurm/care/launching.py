"""The jobs that will call srun again. A step that runs outlasts an install, and one that starts during it fails."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...._core.errors import some_of
from ...._core.records import dataclass
from ...._drivers.slurm.client import Slurm
from ...._drivers.slurm.replies import Job
from ...._host.names import is_loopback, short
from ...._host.network import addresses_of, is_ip_address, own_address_toward, short_hostname
from ..head import Head
from ..host import SlurmHost

_WORDS = re.compile(
    r"""(?mx)
    (?P<comment> ^[ \t]*\#.* )
    | (?P<loop> (?:^|[;&|({'"]|\b(?:do|then|else)\b) [ \t]* (?:for|while|until)\b )
    | (?P<done> (?:^|[;&]) [ \t]* done\b )
    | (?P<repeats> \b(?:xargs|parallel)[ \t] | \(\)[ \t\n]*\{ | ^[ \t]*function[ \t] )
    | (?<![\w.-]) (?: (?P<srun> srun ) | (?P<mpi> mpirun | mpiexec(?:\.hydra)? ) ) (?![\w.-])
    """
)


@dataclass(frozen=True)
class Launches:
    """How many steps a script starts, as far as its text says."""

    least: int = 0
    most: int = 0
    repeated: bool = False


def launches_in(script: str, node_count: int) -> Launches:
    """MPI's own launchers call srun to reach other nodes, and some of them also on one node."""
    least = most = depth = 0
    repeated = may_repeat = False
    for word in _WORDS.finditer(script):
        kind = word.lastgroup
        if kind == "loop":
            depth += 1
        elif kind == "done":
            depth = max(depth - 1, 0)
        elif kind == "repeats":
            may_repeat = True
        elif kind == "srun" or (kind == "mpi" and node_count > 1):
            least, most, repeated = least + 1, most + 1, repeated or may_repeat or depth > 0
        elif kind == "mpi":
            most += 1
    return Launches(least, most, repeated)


def jobs_with_steps_to_come(slurm: Slurm, jobs: Sequence[Job]) -> list[Job]:
    """Slurm cannot say. So a job counts unless its script accounts for the steps that it has begun, and has no more."""
    jobs = [job for job in jobs if job.nodes and job.state != "COMPLETING"]
    if not jobs:
        return []
    running, recorded = slurm.running_steps(), slurm.recorded_steps([job.id for job in jobs])

    def has_more(job: Job) -> bool:
        begun = max(running.get(job.label, 0), recorded.get(job.label, 0))
        if job.attached_to:
            # An srun with an allocation of its own is its one step. Anything else is salloc's.
            return begun != 1 or job.label not in running
        launches = launches_in(slurm.batch_script(job.id), len(job.nodes))
        return launches.repeated or not launches.least <= begun <= launches.most

    return list(filter(has_more, jobs))


def obstacle(head: Head, member: SlurmHost) -> str:
    """Which jobs would fail if this host's packages moved now, if any. slurmctld must answer."""
    jobs = head.slurm.jobs()
    here = {host for host in {job.attached_to for job in jobs} if host and _is_this_host(host, member)}
    from_here = [job for job in jobs if job.attached_to in here]
    on_node = [job for job in jobs if member.node_name in job.nodes and job not in from_here]
    found = []
    # Its old program would load the new plugins when the job starts.
    if waiting := some_of(job.label for job in from_here if job.state in ("PENDING", "CONFIGURING")):
        found.append(f"the srun or salloc of job {waiting} waits there to start")
    if launching := some_of(job.label for job in jobs_with_steps_to_come(head.slurm, [*from_here, *on_node])):
        found.append(f"job {launching} may start another step there")
    return ", and ".join(found)


def _is_this_host(host: str, member: SlurmHost) -> bool:
    """slurmctld knows a client by the name that its address has there, and else by the address."""
    if is_loopback(host):
        return member.is_controller
    if not is_ip_address(host) and short(host) in (short(short_hostname()), short(member.name)):
        return True
    # The name may be that of another of this host's networks.
    return own_address_toward([host]) in addresses_of(host)
