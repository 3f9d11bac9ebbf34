"""What a change would do, in a size that can be shown and sent, and what the admin has allowed it to do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, field, replace
from typing import Any

from ..._core.codec import decode
from ..._core.errors import RefusedError, some_of, visible_text
from ..._core.records import dataclass
from .rehearsal.findings import AffectedJob, Findings, RejectedShape

MOST_JOBS, _MOST_RECORDED = 200, 20_000
_MOST_OTHERS, _MOST_LINES, _MOST_USERS, _MOST_LABELS = 20, 10, 5, 10
_NAME_LENGTH, _WORDS_LENGTH = 60, 1000
# The worst first.
_FATES = {
    "ends": "would be ended",
    "vanishes": "would vanish from the queue",
    "waits": "would wait for good",
    "exposed": "could be preempted",
}
_ACTIONS = {
    "none": "nothing",
    "reconfigure": "reconfigure",
    "restart_controller": "restart slurmctld",
    "restart_all": "restart slurmctld and every slurmd",
}
_NOT_DATA = ("rehearsed", "account_commands", "recorded_jobs")
# AWX hands a job's data to the next job of a workflow as variables.
_OPENS_A_TEMPLATE = re.compile(r"\{(?=[{%#])")


@dataclass(frozen=True)
class JobGroup:
    """All the jobs that have one fate for one reason."""

    fate: str
    reason: str
    count: int
    labels: list[str]  # the first few
    user_count: int
    users: list[str]  # the first few

    @property
    def line(self) -> str:
        labels = ", ".join(self.labels) + (", ..." if self.count > len(self.labels) else "")
        others = self.user_count - len(self.users)
        users = ", ".join(self.users) + (f" and {others} more" if others else "")
        return f"{_counted(self.count, 'job')} of {users} ({labels}): {_verdict(self.fate, self.reason)}"


@dataclass(frozen=True)
class Plan:
    """Every list is cut short, and every text is safe to print."""

    action: str = "none"
    refusal: str = ""
    job_count: int = 0
    jobs: list[AffectedJob] = field(default_factory=list)
    job_groups: list[JobGroup] = field(default_factory=list)
    not_started: str = ""
    unusable_nodes: dict[str, str] = field(default_factory=dict)
    broken_commands: dict[str, str] = field(default_factory=dict)
    script_error: str = ""
    shape_count: int = 0
    shapes: list[RejectedShape] = field(default_factory=list)
    not_rehearsed: list[str] = field(default_factory=list)
    no_shadow: str = ""
    # A digest of the files and the queue, if their rehearsal has passed.
    rehearsed: str = ""
    # What the same run gives sacctmgr. They are shown in the diff.
    account_commands: list[str] = field(default_factory=list)
    # For the timeline, which keeps more than can be shown. They have no user and no name.
    recorded_jobs: list[AffectedJob] = field(default_factory=list)

    @classmethod
    def of(cls, action: str, found: Findings) -> Plan:
        jobs = worst_of_each(found.jobs)
        shapes = sorted(found.shapes, key=lambda shape: -shape.jobs)[:_MOST_OTHERS]
        return cls(
            action,
            job_count=len(jobs),
            jobs=list(map(_printable, jobs[:MOST_JOBS])),
            job_groups=_grouped(jobs),
            not_started=_safe(found.not_started),
            unusable_nodes=_few(found.unusable_nodes),
            broken_commands=_few(found.broken_commands),
            script_error=_safe(found.script_error),
            shape_count=len(found.shapes),
            shapes=[replace(each, options=_safe(each.options), reason=_safe(each.reason)) for each in shapes],
            not_rehearsed=list(map(_safe, found.not_rehearsed[:_MOST_OTHERS])),
            no_shadow=_safe(found.no_shadow),
            recorded_jobs=[
                AffectedJob(job.label[:_WORDS_LENGTH], "", "", job.fate, job.reason[: 2 * _NAME_LENGTH])
                for job in jobs[:_MOST_RECORDED]
            ],
        )

    @property
    def lines(self) -> list[str]:
        is_clean = self.action != "none" and not (
            self.job_count or self.refusal or self.no_shadow or self.not_rehearsed
        )
        action = _ACTIONS[self.action]
        if self.account_commands:
            action = "change the accounts" if self.action == "none" else f"{action}, and change the accounts"
        return [f"Action: {action}", *(["No job is affected."] if is_clean else []), *self.findings]

    @property
    def findings(self) -> list[str]:
        return [*self.job_lines, *self._other_lines()]

    @property
    def job_lines(self) -> list[str]:
        if self.job_count <= _MOST_LINES:
            return list(map(_job_line, self.jobs))
        alone = {job.label: job for job in self.jobs}
        lines = [
            _job_line(alone[each.labels[0]]) if each.count == 1 and each.labels[0] in alone else each.line
            for each in self.job_groups
        ]
        rest = self.job_count - sum(each.count for each in self.job_groups)
        return [*lines, f"{_counted(rest, 'more job')}, for other reasons"] if rest > 0 else lines

    def with_accounts(self, other: Plan) -> Plan:
        """`other` is their plan. A job that both have is counted twice only where a list was cut short."""
        jobs = worst_of_each([*self.jobs, *other.jobs])
        unlisted = sum(each.job_count - len(each.jobs) for each in (self, other))
        groups = [*self.job_groups, *other.job_groups][:_MOST_OTHERS] if unlisted else _grouped(jobs)
        recorded = worst_of_each([*self.recorded_jobs, *other.recorded_jobs])[:_MOST_RECORDED]
        both = replace(self, job_count=len(jobs) + unlisted, jobs=jobs[:MOST_JOBS], job_groups=groups)
        return replace(both, account_commands=other.account_commands, recorded_jobs=recorded)

    def as_data(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key not in _NOT_DATA}

    def _other_lines(self) -> Iterator[str]:
        if self.not_started:
            yield f"slurmctld would not start: {self.not_started}"
        yield from (f"No job could use {nodes} any more: {why}" for nodes, why in self.unusable_nodes.items())
        yield from (f"A plain {command} would fail: {words}" for command, words in self.broken_commands.items())
        if self.script_error:
            yield f"job_submit.lua would fail, and Slurm would take the job without its rules: {self.script_error}"
        for each in self.shapes[:_MOST_LINES]:
            use = f"{_counted(each.jobs, 'job')} of {_counted(each.users, 'user')} in the last 30 days"
            yield f"{f'sbatch {each.options}'.strip()} ({use}): would be rejected, {each.reason}"
        if self.shape_count > _MOST_LINES:
            yield f"{_counted(self.shape_count - _MOST_LINES, 'rarer request')} would be rejected too."
        yield from (f"Not rehearsed: {sentence}" for sentence in self.not_rehearsed)
        if self.no_shadow:
            yield f"The change could not be rehearsed: {self.no_shadow}"


@dataclass(frozen=True)
class Terms:
    allow_stranding: bool = False
    allow_unrehearsed: bool = False
    # One that has passed earlier in this run. It stands while the files and the queue are the same.
    planned: Plan = field(default_factory=Plan)
    # A day-two job that only raises timeouts must not be held up, by a shadow or by the proof's job.
    skips_rehearsal: bool = False
    # The rest is for a plan that is made ahead of its time. Outside check mode, its refusal is that of the run.
    records_refusal: bool = False
    # These nodes go only once their jobs have ended.
    leaving: list[str] = field(default_factory=list)
    # The node lifecycle has rules of its own for the queued jobs that name a leaving node.
    spares_requiring_jobs: bool = False
    # The run has yet to install packages on the controller.
    awaits_packages: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Terms:
        return decode(cls, {name: options[name] for name in vars(cls()) if options.get(name)})


class PlanRefusedError(RefusedError):
    def __init__(self, plan: Plan, diff: list[dict[str, str]]) -> None:
        super().__init__(plan.refusal, {"plan": plan.as_data(), "diff": diff})
        self.plan, self.diff = plan, diff


def worst_of_each(jobs: Iterable[AffectedJob]) -> list[AffectedJob]:
    """Each job once, the worst fates first. Of two accounts of one fate, the first that has a reason counts."""
    rank = {fate: at for at, fate in enumerate(_FATES)}
    kept: dict[str, AffectedJob] = {}
    for job in sorted(jobs, key=lambda job: (rank[job.fate], not job.reason)):
        kept.setdefault(job.label, job)
    return sorted(kept.values(), key=lambda job: (rank[job.fate], len(job.label), job.label))


def named(jobs: Sequence[AffectedJob]) -> str:
    """For a message."""
    return some_of(Plan.of("none", Findings(jobs=list(jobs))).job_lines, separator="; ")


def _grouped(jobs: Sequence[AffectedJob]) -> list[JobGroup]:
    alike: dict[tuple[str, str], list[AffectedJob]] = {}
    for job in jobs:
        alike.setdefault((job.fate, job.reason), []).append(job)
    groups = []
    for (fate, reason), members in list(alike.items())[:_MOST_OTHERS]:
        labels = [_safe(job.label, _NAME_LENGTH) for job in members[:_MOST_LABELS]]
        users = sorted({job.user for job in members})
        shown = [_safe(user, _NAME_LENGTH) for user in users[:_MOST_USERS]]
        groups.append(JobGroup(fate, _safe(reason, 2 * _NAME_LENGTH), len(members), labels, len(users), shown))
    return groups


def _printable(job: AffectedJob) -> AffectedJob:
    label, user, name = (_safe(text, _NAME_LENGTH) for text in (job.label, job.user, job.name))
    return AffectedJob(label, user, name, job.fate, _safe(job.reason, 2 * _NAME_LENGTH))


def _job_line(job: AffectedJob) -> str:
    return f"job {job.label} ({job.user}, {job.name}): {_verdict(job.fate, job.reason)}"


def _verdict(fate: str, reason: str) -> str:
    return f"{_FATES[fate]}, {reason}" if reason else _FATES[fate]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _few(texts: Mapping[str, str]) -> dict[str, str]:
    return {_safe(key): _safe(value) for key, value in list(texts.items())[:_MOST_OTHERS]}


def _safe(text: str, most: int = _WORDS_LENGTH) -> str:
    shown = _OPENS_A_TEMPLATE.sub(r"\\x7b", visible_text(text[: most + 1]))
    return shown if len(shown) <= most else f"{shown[: most - 3]}..."
