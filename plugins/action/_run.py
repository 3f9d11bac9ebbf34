"""Takes one part of a job, for a task of the role `run`."""

from __future__ import annotations

import gc
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

# First, since it decides how the library is imported.
from ..plugin_utils import bytecode  # noqa: F401  # pylint: disable=unused-import

# isort: split
from ..module_utils._core.clock import Clock
from ..module_utils._core.codec import encode, prepare
from ..module_utils._core.errors import MusterError
from ..module_utils._core.files import digest
from ..module_utils._core.hiding import hidden
from ..module_utils._engine.calls import Answer
from ..module_utils._engine.inventory import ROLES_FOLDER, Inventory
from ..module_utils._engine.running import parts
from ..module_utils._engine.running.caller import UnreachableError
from ..module_utils._engine.running.converging import Looks
from ..module_utils._engine.running.job import Asked, Job
from ..module_utils._engine.running.run import Run
from ..module_utils._engine.running.store import PRIVATE_TEXTS, Store
from ..module_utils._engine.visit import Applied, Probed
from ..module_utils._families.jobs import all_jobs
from ..module_utils._families.registry import families
from ..plugin_utils import internals
from ..plugin_utils.link import AnsibleLink, pack_library
from ..plugin_utils.variables import AllVariables, plain

# Ansible imports an action before it starts a process for each task and host, so what is imported now costs only once.
_JOBS = all_jobs()
for _kind in (Answer, Applied, Asked, Looks, Probed, parts.Progress):
    prepare(_kind)
for _family in families():
    prepare(_family.cluster_type)
    prepare(_family.host_type)
# Else the garbage collector of each of those processes walks through all of this, and so copies its memory.
gc.freeze()
_TAGS_OF_ANSIBLE = {"all", "always", "tagged", "untagged"}
_PRINTED = ("msg", "warnings", "diff", "ansible_stats")


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = plain(self._task.args, "The task's options")
        # Each job has its own, since the admin's tasks in `rolling` may use one of our roles.
        part, store = given["part"], Store(Path(constants.DEFAULT_LOCAL_TMP, f"muster-{task_vars['muster_job']}"))
        variables = AllVariables(
            partial(internals.variables_of, self, task_vars=task_vars), partial(internals.template, self)
        )
        link = AnsibleLink(self, task_vars, store, variables.of)
        run = self._run_of(task_vars, store, link, variables)
        if part == "describe":
            store.clear()
            pack_library(store)
            run.note(self._asked(given, task_vars))
        asked = run.recall(Asked)
        job = _JOBS[asked.job](run, asked)
        try:
            reply = self._part(part, job, given.get("at", 0), task_vars["inventory_hostname"])()
            result = {**encode(reply.loops), "skipped": True} if reply.skipped else encode(reply.loops)
            if reply.results:
                result["ansible_stats"] = {"data": reply.results, "per_host": False, "aggregate": True}
        except MusterError as error:
            internals.hide_task_source(self)
            # From a task that runs once, Ansible would take this for the first host of the play, and go on.
            if isinstance(error, UnreachableError) and not self._task.run_once:
                raise AnsibleConnectionFailure(error.words) from None
            result = {"failed": True, "msg": str(error)}
        if result.get("left"):
            result["left"] = [_write_tasks(result["left"])]
        if link.facts:
            result["ansible_facts"] = link.facts
        if part == "describe":
            store.put(sorted(variables.private_texts), PRIVATE_TEXTS)
        result |= self._reported(run)
        private = {*variables.private_texts, *(store.get(list[str], PRIVATE_TEXTS) or [])}
        printed = {key: hidden(result[key], private) for key in _PRINTED if key in result}
        return {**result, **printed, **run.returned}

    def _run_of(self, task_vars: dict[str, Any], store: Store, link: AnsibleLink, variables: AllVariables) -> Run:
        in_play = dict.fromkeys(task_vars["ansible_play_batch"]).keys()
        inventory = Inventory(
            task_vars["groups"], variables.of, in_play, store.attach, families(), bool(self._task.check_mode)
        )
        revealed = plain(task_vars.get("muster_revealed", {}).get("secrets", {}), "The cluster's keys")
        return Run(inventory, store, link, Clock(), in_play, revealed)

    def _asked(self, given: dict[str, Any], task_vars: dict[str, Any]) -> Asked:
        """A tag that this task has is one of the caller's own, given to a whole role or playbook."""
        tags = set(map(str, task_vars["ansible_run_tags"]))
        means_all = bool(tags & {"all", *self._task.tags} - {"always"})
        chosen = [] if means_all else sorted(tags - _TAGS_OF_ANSIBLE)
        skipped = list(map(str, task_vars["ansible_skip_tags"]))
        return Asked(str(task_vars["muster_job"]), given["families"], chosen, skipped, diff=bool(self._task.diff))

    def _part(self, name: str, job: Job, at: int | str, host: str) -> Callable[[], parts.Reply]:
        at = int(at)
        return {
            "describe": partial(parts.describe, job),
            "ask_head": partial(parts.ask_head, job, at),
            "probe": partial(parts.probe, job, host),
            "plan": partial(parts.plan, job, at),
            "shared": partial(parts.take_shared, job, at),
            "stop": partial(parts.stop_if_refused, job),
            "once": partial(parts.take_once, job, at),
            "each_host": partial(parts.take_on_host, job, at, host),
            "finish": partial(parts.finish, job),
        }[name]

    def _reported(self, run: Run) -> dict[str, Any]:
        changes = [change for each in run.outcomes for change in each.changes]
        result: dict[str, Any] = {"changed": bool(changes)}
        if warnings := [warning for each in run.outcomes for warning in each.warnings]:
            result["warnings"] = warnings
        if changes and self._task.diff:
            listed = "".join(dict.fromkeys(f"{each.verb} {each.subject}\n" for each in changes))
            texts = [
                {"before_header": diff.name, "before": diff.before, "after_header": diff.name, "after": diff.after}
                for each in run.outcomes
                for diff in each.diffs
            ]
            result["diff"] = [{"prepared": listed}, *texts]
        return result


def _write_tasks(steps: list[dict[str, Any]]) -> str:
    """One file for all the steps. Ansible would print a line with every host's name for each file that it includes."""
    tasks = [
        {"ansible.builtin.import_tasks": str(ROLES_FOLDER / "run/tasks" / step["tasks"]), "vars": {"muster_step": step}}
        for step in steps
    ]
    # Ansible keeps what it has read by the file's name, and a playbook may have several runs.
    text = json.dumps(tasks)
    path = Path(constants.DEFAULT_LOCAL_TMP, f"steps-{digest(text.encode())[:12]}.json")
    path.write_text(text, encoding="ascii")
    return str(path)
