"""A user's own jobs and usage, from the library that `muster why`, `job` and `usage` call."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from typing import Any

from ...._core.errors import MusterError
from ...._drivers.slurm.spent import add_gpu_uses, add_running_steps, read_spent
from ...apps.sessions import RESOURCES
from ...insight.answers import OPEN, answers_for
from ...insight.efficiency import next_time, use_of
from ...insight.usage import ended_jobs, led_by, use_rows, waste_rows
from ...insight.view import View
from . import own
from .files import open_plain_file
from .places import resources_of

_MOST_ENDED, _MOST_TASKS, _OUTPUT_BYTES, _WEEK = 50, 100, 65536, 7 * 86400
_LISTING = ("--allocations", "--noheader", "--parsable2")


def overview(with_reasons: bool) -> dict[str, Any]:
    """Why each waits, and those that have ended."""
    view, rows = own.view(), []
    reasons = {label: answer for label, _state, _reason, answer in answers_for("", view)[0]} if with_reasons else {}
    # Without accounting there are none.
    with suppress(MusterError):
        printed = view.slurm.printed("sacct", *_LISTING, "--starttime=now-7days", "--format=JobID,State,End,JobName")
        rows = re.findall(r"(?m)^([0-9_+]+)\|(\w+)[^|\n]*\|([0-9]+)\|(.*)$", printed)
    latest = sorted(rows, key=lambda row: -int(row[2]))[:_MOST_ENDED]
    ended = [{"label": label, "state": state, "end": int(end), "name": name} for label, state, end, name in latest]
    return {"reasons": reasons, "ended": ended}


def job(label: str) -> dict[str, Any]:
    """An array is spoken for by its first task that has failed, if one has."""
    view = own.view()
    runs = []
    with suppress(MusterError):
        runs = [each for each in read_spent(view.slurm, f"--jobs={label}") if each.given]
    failed = [each.label for each in runs if each.state not in ("COMPLETED", *OPEN)] if len(runs) > 1 else []
    speaker = failed[0] if failed else label
    found = _in_the_queue(speaker, view) or _in_accounting(speaker, view)
    if not found or found["UserName"] != own.account().pw_name:
        raise MusterError(f"You have no job {label}.")
    about = {"name": found["Name"], "state": found["State"].partition(" ")[0], "output": _output_path(found)}
    answer = None
    with suppress(MusterError):
        answer = answers_for(speaker, view)[0][0][3]
        add_running_steps(view.slurm, runs[:_MOST_TASKS])
        add_gpu_uses(view.slurm, runs, label)
    uses = list(map(use_of, runs[:_MOST_TASKS]))
    return {**about, "failed": failed[:_MOST_TASKS], "answer": answer, "uses": uses, "next_time": next_time(runs)}


def _in_the_queue(label: str, view: View) -> dict[str, str] | None:
    fields = ("JobID", "JobArrayID", "UserName", "State", "Name", "WorkDir", "STDOUT")
    try:
        return next(iter(view.slurm.job_fields(fields, f"--jobs={label}", "--states=all")), None)
    except MusterError as fault:
        if "Invalid job id" in str(fault):
            return None
        raise


def _in_accounting(label: str, view: View) -> dict[str, str] | None:
    names = {"JobIDRaw": "JobID", "JobID": "JobArrayID", "User": "UserName", "State": "State"}
    names |= {"JobName": "Name", "WorkDir": "WorkDir", "StdOut": "STDOUT"}
    # Slurm has kept the output's name since 24.05.
    for fields in (list(names), list(names)[:-1]):
        with suppress(MusterError):
            asked = ("--delimiter=\x1f", f"--jobs={label}", f"--format={','.join(fields)}")
            row = view.slurm.printed("sacct", *_LISTING, *asked).partition("\n")[0].split("\x1f")
            return {"STDOUT": "", **dict(zip(names.values(), row))} if len(row) == len(fields) else None
    return None


def _output_path(found: dict[str, str]) -> str:
    """With sbatch's patterns filled in."""
    array, _bar, task = found["JobArrayID"].partition("_")
    pattern = (
        found["STDOUT"]
        if found["STDOUT"] not in ("", "N/A", "(null)")
        else "slurm-%A_%a.out"
        if task
        else "slurm-%j.out"
    )
    values = {"%": "%", "j": found["JobID"], "A": array, "a": task or "4294967294"}
    values |= {"u": found["UserName"], "x": found["Name"]}
    filled = re.sub(r"%([0-9]?)([%jAaux])", lambda each: values[each[2]].zfill(int(each[1] or 0)), pattern)
    return str(own.path_of(found["WorkDir"]) / filled)


def output(path: str) -> dict[str, Any]:
    """Its end."""
    if not own.path_of(path).exists():
        raise MusterError(
            "There is no file of output. A job of srun or salloc has none, and a node's own disk is not seen here."
        )
    with open_plain_file(path) as stream:
        start = stream.seek(max(os.fstat(stream.fileno()).st_size - _OUTPUT_BYTES, 0))
        return {"text": stream.read(_OUTPUT_BYTES).decode(errors="replace"), "is_cut": start > 0}


def submit(form: dict[str, str]) -> int:
    """From a login shell, so that the job has the modules and variables that it would have by SSH."""
    path, text = form.get("path", "").strip(), form.get("script", "").replace("\r\n", "\n")
    if bool(path) == bool(text.strip()):
        raise MusterError("Name a script's file, or write one here, and not both.")
    folder = own.path_of(path).parent if path else own.path_of(form.get("folder", ""))
    if not folder.is_dir():
        raise MusterError(f"There is no folder {folder}.")
    installation, account = own.installation(), own.account()
    options = [f"{RESOURCES[key]}={value}" for key, value in resources_of(form).items()]
    command = [installation.program("sbatch"), "--parsable", *options, *([str(own.path_of(path))] if path else [])]
    shell = ["env", "--unset=LC_ALL", "bash", "--login", "-c", 'cd -- "$0" && exec "$@"', str(folder)]
    environment = {"USER": account.pw_name, "LOGNAME": account.pw_name, "SHELL": account.pw_shell, "LANG": "C.UTF-8"}
    script = "" if path else text if text.startswith("#!") else f"#!/bin/bash\n{text}"
    reply = installation.runner.run([*shell, *command], stdin=script, environment=environment)
    if reply.status or not (number := re.search(r"([0-9]+)(;\S+)?\s*$", reply.stdout)):
        raise MusterError(reply.words)
    return int(number[1])


def cancel(label: str) -> None:
    own.view().slurm.printed("scancel", f"--user={own.account().pw_name}", label)


def usage() -> dict[str, Any]:
    view, user = own.view(), own.account().pw_name
    if not view.config.get("AccountingStorageType", "").endswith("slurmdbd"):
        raise MusterError("This cluster keeps no accounting, so there is no usage to show.")
    jobs = ended_jobs(view, time.time() - _WEEK, time.time(), f"--user={user}")
    rows = list(use_rows(view, user, led_by(user, view)))
    return {"rows": rows, "refilling": view.refilling(), "waste": waste_rows(jobs, "account")}
