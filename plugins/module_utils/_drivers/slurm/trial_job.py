"""One job that does nothing, in a partition that is made for it."""

from __future__ import annotations

import pwd
from collections.abc import Sequence

from ..._core.hostlist import fold
from ..._core.records import dataclass
from .client import Slurm

# The name of the job and of its partition.
PROOF = "muster-proof"
# Where TERM is not enough, `timeout` kills itself with srun.
_TIMED_OUT = (124, 137, -9)


@dataclass(frozen=True)
class Trial:
    passed: bool
    was_placed: bool  # slurmctld gave it the node
    timed_out: bool
    words: str


class TrialJobs(Slurm):
    def open_partition(self, nodes: Sequence[str]) -> None:
        """Its tier puts the job ahead of the queue, so that it starts as it is submitted."""
        closed_to_users = ("RootOnly=YES", "Hidden=YES", "PriorityTier=65533")
        self._ask(
            "scontrol", "create", f"PartitionName={PROOF}", f"Nodes={fold(nodes)}", *closed_to_users, changing=True
        )

    def close_partition(self) -> None:
        """Cancels what is left there. The next reconfigure drops a partition that this fails to delete."""
        if PROOF in self.partition_settings():
            self._run("scancel", "--quiet", f"--partition={PROOF}", changing=True)
            self._run("scontrol", "delete", f"PartitionName={PROOF}", changing=True)

    def try_job(self, node: str, user: str, memory_mb: int, start_seconds: int, seconds: int) -> Trial:
        """`timeout` ends srun, which then cancels the job, also if this process has been killed."""
        earlier, account = self._nodes_by_trial(user), pwd.getpwnam(user)
        as_user = ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]
        options = [
            *(f"--job-name={PROOF}", f"--partition={PROOF}", f"--nodelist={node}"),
            *("--nodes=1", "--ntasks=1", "--time=1", f"--immediate={start_seconds}", "--chdir=/", "--quiet"),
            # These would run on this host, where no user calls srun.
            *("--prolog=none", "--epilog=none"),
            *([f"--mem={memory_mb}M"] if memory_mb else []),
        ]
        srun = [*(as_user if account.pw_uid else []), self._installation.program("srun"), *options, "/bin/true"]
        reply = self._installation.runner.run(
            ["timeout", "--kill-after=1", str(seconds), *srun],
            changing=True,
            environment={**self._environment, "HOME": account.pw_dir, "USER": user},
            timeout=seconds + 30,
        )
        if not reply.status:
            return Trial(passed=True, was_placed=True, timed_out=False, words="")
        own = {job: nodes for job, nodes in self._nodes_by_trial(user).items() if job not in earlier}
        if own:
            self._run("scancel", "--quiet", *own, changing=True)
        # --immediate also ends the wait for a step, which a prolog holds up.
        timed_out = reply.status in _TIMED_OUT or "PrologSlurmctld is still running" in reply.stderr
        return Trial(False, any(own.values()), timed_out, reply.words[:600])

    def _nodes_by_trial(self, user: str) -> dict[str, str]:
        """By name or by partition, since a job_submit plugin may have changed either."""
        listed = self._ask("squeue", "--all", "--noheader", "--states=all", f"--user={user}", "--format=%A|%N|%P|%j")
        rows = (line.split("|", 3) for line in listed.splitlines())
        return {row[0]: row[1] for row in rows if row[0].isdecimal() and PROOF in row[2:]}
