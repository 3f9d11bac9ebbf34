"""The site's own task files. Only Ansible can run them, so each has a turn on all the hosts where it comes next."""

from __future__ import annotations

from dataclasses import field

from ..._core.codec import encode
from ..._core.records import dataclass
from ..._engine.family import Family
from ..._engine.outcome import Change, Outcome
from ..._engine.running.converging import facts_of, forget_looks_at
from ..._engine.running.run import Run
from ..._engine.running.steps import EachHost, InTurns, Once, Step, Turn
from .spec import DueTasks, Software, SoftwareHost, TaskFile
from .stages import note_tasks

_TITLE = "Run the site's own tasks"


@dataclass(frozen=True)
class TasksRun:
    """On one host, in this run."""

    names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SiteTasks:
    family: Family[Software, SoftwareHost]

    def step(self, run: Run) -> Step:
        if run.dry_run:
            return EachHost(_TITLE, self._foresee, self._due_on)
        check = EachHost("Note that they have run", self._note, lambda run, host: True)
        return InTurns(
            Once(_TITLE, self._choose), check, lambda run: any(self._due_on(run, name) for name in run.alive)
        )

    def _due_on(self, run: Run, name: str) -> list[TaskFile]:
        if not run.has(self.family, name):
            return []
        host, ran = run.host(self.family, name), run.recall_or(TasksRun(), name).names
        due = (facts_of(run, self.family, name, DueTasks) or DueTasks()).names
        return [each for each in host.task_files if (host.reruns_tasks or each.name in due) and each.name not in ran]

    def _choose(self, run: Run) -> None:
        due = {name: files for name in run.alive if (files := self._due_on(run, name))}
        path = next((files[0].path for files in due.values()), "")
        hosts = [name for name, files in due.items() if files[0].path == path]
        waiting = [name for name, files in due.items() if len(files) > 1 or files[0].path != path]
        run.returned["turn"] = encode(Turn(hosts, waiting, path))

    def _note(self, run: Run, name: str) -> None:
        ran = self._due_on(run, name)[0]
        run.on(name).call(note_tasks, ran)
        run.note(TasksRun([*run.recall_or(TasksRun(), name).names, ran.name]), name)
        run.record(name, Outcome([Change("run the tasks of", ran.name)]))
        forget_looks_at(run, name)

    def _foresee(self, run: Run, name: str) -> None:
        run.record(name, Outcome([Change("run the tasks of", each.name) for each in self._due_on(run, name)]))
