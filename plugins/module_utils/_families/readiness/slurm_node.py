"""This host as a node of Slurm. It asks only about itself, since every node does."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.files import read_text
from ..._core.runner import Runner
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.installation import Installation
from ..._engine.lifecycle import Node, Step
from ..slurm.nodes import standing
from ..slurm.units import unit_path

_FIELDS = ("JobID", "JobArrayID", "HetJobID", "BatchFlag", "BatchHost", "Reason", "Requeue", "StartTime")
# Without PrologFlags=Alloc, a prolog runs with the job's first step on a node, which may be days after its start.
_YOUNG_SECONDS = 60
# By then the prolog has failed. Slurm would cancel a job that may not be requeued, even though it is queued again.
_UNTIL_THE_PROLOG_HAS_ENDED = "30s"


class SlurmNode:
    def __init__(self, runner: Runner, location: Mapping[str, Any]) -> None:
        """Its name is empty until slurmd has a unit. A cloud node learns it at its boot."""
        command = "".join(re.findall(r"(?m)^ExecStart=.*", read_text(Path(unit_path("slurmd"))) or ""))
        self.name = "".join(re.findall(r" -N (\S+)", command)[:1])
        self.warnings: list[str] = []
        # Before slurmd's start, a configless node has no file.
        for server in re.findall(r" --conf-server (\S+)", command):
            os.environ["SLURM_CONF_SERVER"] = server
        self._installation = Installation(runner, **location)
        self._slurm = Slurm(self._installation)

    def observe(self, names: Sequence[str]) -> list[Node]:
        status = self._slurm.find_node(self.name)
        return [standing(status) if status else Node(self.name, joined=False)]

    def apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        if step is Step.DRAIN:
            self._slurm.drain([self.name], reason)
        else:
            self._slurm.resume([self.name])

    def turn_away(self, job_id: str, clock: Clock) -> bool:
        """From that job's prolog. Puts a batch job back in the queue, and says whether the prolog is to fail.

        Slurm itself would hold the job, or cancel one with --no-requeue. No job that has done work starts anew.
        """
        jobs = [job for job in self._slurm.job_fields(_FIELDS, f"--jobs={job_id}") if job["JobID"] == job_id]
        if not jobs or jobs[0]["BatchFlag"] == "0":
            return True
        job, may_requeue = jobs[0], jobs[0]["Requeue"] == "1"
        is_young = job["StartTime"].isdecimal() and clock.now() - int(job["StartTime"]) < _YOUNG_SECONDS
        if not (job["BatchHost"] == self.name or job["Reason"] == "Prolog" or (is_young and may_requeue)):
            return False
        # The plain id of an array's last task names the whole array.
        label = job["HetJobID"] if job["HetJobID"].isdecimal() and job["HetJobID"] != "0" else job["JobArrayID"]
        scontrol, runner = self._installation.program("scontrol"), self._installation.runner
        if not may_requeue:
            self._slurm.printed("scontrol", "update", f"JobId={label}", "Requeue=1")
            later = ["systemd-run", "--quiet", f"--on-active={_UNTIL_THE_PROLOG_HAS_ENDED}", "--collect"]
            later += ["--timer-property=AccuracySec=1"]
            runner.run([*later, scontrol, "update", f"JobId={label}", "Requeue=0"], changing=True)
        self._slurm.printed("scontrol", "requeue", label)
        return True
