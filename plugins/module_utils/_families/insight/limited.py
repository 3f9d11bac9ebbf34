"""Why a job waits for a limit of an account or a QOS. Slurm's reason names only the kind of limit."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from ..._core.errors import some_of
from ..._core.records import dataclass
from ..._drivers.slurm.holders import Amount, Holder
from . import words
from .view import Answer, Queued, View

REASON = re.compile(
    r"(?P<owner>QOS|Assoc|)(?P<bound>Grp|Max|Min)"
    r"(?P<what>Cpu|CPU|Memory|Mem|Node|GRES|License|BB|Billing|Energy|Unknown|Jobs|SubmitJobs?|WallDuration|Wall)"
    r"(?P<time>RunMinutes|RunMins|Minutes|)(?:Per(?P<per>Job|Node|User|Account))?(?:Limit|NotSatisfied)?"
)
_COUNTED = {
    "Jobs": "Jobs",
    "SubmitJob": "SubmitJobs",
    "SubmitJobs": "SubmitJobs",
    "Wall": "Wall",
    "WallDuration": "Wall",
}
_TIMES = {"": "", "Minutes": "Mins", "RunMinutes": "RunMins", "RunMins": "RunMins"}
_NOUNS = {"cpu": "CPU", "node": "node", "billing": "billing unit", "gres/gpu": "GPU"}


@dataclass(frozen=True)
class Binding:
    holder: Holder
    key: str
    resource: str
    limit: int
    used: float
    needed: float | None  # None for a job with no time limit

    def amount(self, number: float) -> str:
        if "Wall" in self.key:
            return words.duration(number * 60)
        if "Jobs" in self.key:
            return words.count(number, "job")
        noun = _NOUNS.get(self.resource, self.resource)
        if "Mins" in self.key:
            return words.count(number, f"{'MB' if noun == 'mem' else noun} minute")
        return words.size(number) if noun == "mem" else words.count(number, noun)

    @property
    def whose(self) -> str:
        holder = self.holder
        if holder.qos:
            return " for ".join(filter(None, [f"the QOS {holder.qos}", holder.user or holder.account]))
        return f"{holder.user} in the account {holder.account}" if holder.user else f"the account {holder.account}"

    @property
    def room(self) -> float:
        """What would be left if the job ran."""
        left = self.limit - self.used - (self.limit + 1 if self.needed is None else self.needed)
        return -left if self.key.startswith("Min") else left


def explain_limit(job: Queued, view: View) -> Answer:
    parts = REASON.fullmatch(job["Reason"])
    found = min(_bindings(parts, job, view), key=lambda each: each.room, default=None) if parts else None
    if not found:
        return Answer(
            f"It waits for a limit of the account {job['Account']} or the QOS {job['QOS']} ({job['Reason']}), "
            "whose figures Slurm does not show you.",
            "Ask a coordinator of the account, or an admin.",
        )
    rule = f"{found.whose} has a limit of {found.amount(found.limit)} ({found.key})"
    asked = "it has no time limit" if found.needed is None else f"it asks for {found.amount(found.needed)}"
    if found.key.startswith("Min"):
        return Answer(f"It can never start: {rule} as the least, and {asked}.", "Ask for more, or use another QOS.")
    if found.needed is None or found.needed > found.limit:
        return Answer(f"It can never start: {rule}, and {asked}.", *_shorter(found, job) or ("Submit a smaller job.",))
    cause = f"{rule[0].upper()}{rule[1:]}, of which {found.amount(found.used)} is used, and {asked}."
    if found.key in ("GrpTRESMins", "GrpWall"):
        return Answer(f"{cause} {view.refilling()}", *_shorter(found, job) or ("Wait, or ask an admin for more.",))
    return Answer(f"{cause}{_users(found.holder, view)}", "It starts when enough of those jobs have ended.")


def _key(parts: re.Match[str]) -> str:
    """As scontrol shows the limit."""
    what = _COUNTED.get(parts["what"], f"TRES{_TIMES[parts['time']]}")
    per = parts["per"] or ("Job" if parts["bound"] == "Min" else "")
    return f"{parts['bound']}{what}{f'P{per[0]}' if per else ''}"


def _bindings(parts: re.Match[str], job: Queued, view: View) -> Iterator[Binding]:
    key, what = _key(parts), parts["what"].lower().replace("memory", "mem")
    names = {job["QOS"], *(view.partitions.get(each, {}).get("QoS") for each in job.partitions)}
    of_qos = [
        each
        for each in view.holders
        if each.qos in names and each.user in ("", job["UserName"]) and each.account in ("", job["Account"])
    ]
    of_account = [
        each
        for each in view.lineage(job["Account"], job["UserName"])
        if each.shown.get("Partition") in ("", *job.partitions)
    ]
    # Slurm gives one of a QOS's limits on burst buffers the name of an association's.
    for holder in of_account if parts["owner"] == "Assoc" and what != "bb" else [*of_qos, *of_account]:
        for resource, amount in holder.amounts(key).items():
            if resource.partition("/")[0] in ("", what) or what == "unknown":
                yield from _binding(holder, key, resource, amount, job)


def _binding(holder: Holder, key: str, resource: str, amount: Amount, job: Queued) -> Iterator[Binding]:
    needed: float | None = job.asked.get(resource, 0) if resource else 1
    if needed and key.endswith("PN"):
        needed /= job.number("NumNodes") or 1
    if needed and ("Mins" in key or "Wall" in key):
        needed = None if job.seconds is None else needed * job.seconds / 60
    if amount.limit is not None and (needed != 0 or key.startswith("Min")):
        yield Binding(holder, key, resource, amount.limit, amount.used or 0, needed)


def _shorter(found: Binding, job: Queued) -> tuple[str, str] | None:
    """The advice and its command, if a lower time limit would do."""
    if not ("Mins" in found.key or "Wall" in found.key):
        return None
    minutes = int((found.limit - found.used) // (job.asked.get(found.resource) or 1))
    # What is used is shown rounded down.
    minutes -= found.key.startswith("Grp")
    if minutes < 1:
        return None
    if job.seconds and job.seconds <= minutes * 60:
        advice = "Slurm counts a job that has no --time as endless, though it shows the partition's limit. Give it one."
        return advice, job.update(f"TimeLimit={job.seconds // 60}")
    return f"If it needs no more than {words.duration(minutes * 60)}, say so.", job.update(f"TimeLimit={minutes}")


def _users(holder: Holder, view: View) -> str:
    below = {holder.account}
    for _level in view.holders if holder.account and not holder.qos else ():
        if not (more := {each.account for each in view.holders if each.parent in below} - below):
            break
        below |= more
    running = Counter(
        each.user
        for each in view.queue
        if each.state == "R"
        and holder.user in ("", each.user)
        and (not holder.account or each.account in below)
        and holder.qos in ("", each.qos, view.partitions.get(each.partition, {}).get("QoS"))
    )
    listed = some_of((f"{words.count(number, 'job')} of {user}" for user, number in running.most_common()), 3)
    return f" Running under it: {listed}." if running else ""
