"""From Slurm's reason for a waiting job to an answer. A reason that is not known here is passed on as it is."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from ..._core.errors import some_of
from ..._drivers.slurm.commitments import license_names
from ..._drivers.slurm.replies import seconds_in
from ..slurm.stranded import MARK
from . import limited, words
from .placing import explain_closed, explain_impossible, explain_placing
from .view import Answer, Queued, View

Explainer = Callable[[Queued, View], Answer]
_ADMIN, _ITSELF = "Ask an admin.", "It goes on by itself."
_RETRY = "Slurm has queued it again, since its last try"
# These need no figures.
_PLAIN = {
    "JobHeldAdmin": Answer("An admin holds it.", "Ask them to release it."),
    "JobHoldMaxRequeue": Answer("It is held, since it was requeued too often.", "Ask an admin why its launches fail."),
    "JobArrayTaskLimit": Answer("Its array already runs as many tasks as the % in --array allows.", _ITSELF),
    "Prolog": Answer("Its nodes are running the site's prolog.", _ITSELF),
    "Cleaning": Answer("Its last run is still being cleaned up.", _ITSELF),
    "SchedDefer": Answer("This site has the scheduler look at new jobs in batches.", _ITSELF),
    "FedJobLock": Answer("Another cluster of the federation is trying to start it.", _ITSELF),
    "MpiPortsBusy": Answer("The ports that are kept for MPI are all in use.", _ITSELF),
    "MaxPoweredUpNodes": Answer("The cluster has powered up as many nodes as it may.", _ITSELF),
    "FrontEndDown": Answer("The front-end node that would launch it is down.", _ADMIN),
    "BurstBufferResources": Answer("The burst buffer has no room for it yet.", _ITSELF),
    "BurstBufferStageIn": Answer("Its files are being copied into the burst buffer.", _ITSELF),
    "BurstBufferOperation": Answer("An operation on its burst buffer has failed.", _ADMIN),
    "InvalidAccount": Answer("Its account is gone, or you are not in it.", "Submit it with another --account."),
    "InvalidQOS": Answer("Its QOS is gone, or is not yours to use.", "Submit it with another --qos."),
    "QOSUsageThreshold": Answer("Your account has used more of its share than this QOS allows.", "Use another --qos."),
    "AccountingPolicy": Answer("It breaks a limit of its account or QOS, and Slurm does not say which.", _ADMIN),
    "ReservationDeleted": Answer("Its reservation has been deleted.", "Submit it without --reservation."),
    "ReservationInvalid": Answer("Its reservation is not one that it can use.", "Submit it without --reservation."),
    "DeadLine": Answer("It can no longer end before its --deadline.", "Submit it with a later one."),
    "NodeDown": Answer(f"{_RETRY} lost a node.", _ITSELF),
    "SystemFailure": Answer(f"{_RETRY} met a fault of Slurm's, the network or a file system.", _ADMIN),
    "JobLaunchFailure": Answer(
        f"{_RETRY} could not be launched.", "Check that its folder and output file can be used."
    ),
    "NonZeroExitCode": Answer(f"{_RETRY} exited with an error.", "Read its output."),
    "RaisedSignal": Answer(f"{_RETRY} was ended by a signal.", "Read its output."),
    "TimeLimit": Answer(f"{_RETRY} reached its time limit.", _ITSELF),
    "InactiveLimit": Answer(f"{_RETRY} lost touch with its srun or salloc.", _ITSELF),
    "OutOfMemory": Answer(f"{_RETRY} ran out of memory.", "Submit it with more --mem."),
}
_DEPENDENCY = re.compile(r"([a-z]+)(?::([0-9_*]+)(?:\+[0-9]+)?)?\((\w+)\)")
_AWAITED = {"after": "start", "afterok": "succeed", "afternotok": "fail", "aftercorr": "succeed"}


def explain_waiting(job: Queued, view: View) -> Answer:
    explain = explainer_of(job["Reason"])
    answer = explain(job, view) if explain else Answer(f"Slurm gives the reason: {job['Reason']}.", _ADMIN)
    if (mark := MARK.fullmatch(job["admin_comment"])) and mark[3] == job["Reason"]:
        change = f"This came with the cluster's change {mark[1]}, of {words.moment(int(mark[2]))}."
        return replace(answer, cause=f"{answer.cause} {change}")
    return answer


def explainer_of(reason: str) -> Explainer | None:
    """Slurm puts a sentence in the place of some of its words."""
    word = re.split("[,:]", reason)[0]
    if word in _PLAIN:
        return lambda job, view: _PLAIN[word]
    if limited.REASON.fullmatch(word):
        return limited.explain_limit
    return next((explain for pattern, explain in _WITH_FIGURES if re.fullmatch(pattern, word)), None)


def _held(job: Queued, view: View) -> Answer:
    cause = (
        "You hold it, or submitted it with --hold."
        if job["Reason"] == "JobHeldUser"
        else f"It is held: {job['Reason']}."
    )
    return Answer(cause, "Release it.", f"scontrol release {job.target}")


def _begin_time(job: Queued, view: View) -> Answer:
    cause = f"It may not start before {words.moment(job.number('EligibleTime'))}, for --begin or after a requeue."
    if closed := explain_closed(job, view):
        return replace(closed, cause=f"{cause} {closed.cause}")
    return Answer(cause, "It can be let in now.", job.update("StartTime=now"))


def _dependency(job: Queued, view: View) -> Answer:
    awaited, anyway = [], ("If it should run all the same, drop the dependency.", job.update("Dependency="))
    for kind, other, outcome in _DEPENDENCY.findall(job["Dependency"]):
        event = _AWAITED.get(kind, "end")
        if outcome == "failed" and (job["Reason"] == "DependencyNeverSatisfied" or "?" not in job["Dependency"]):
            return Answer(f"It can never start: job {other} had to {event}, and did not.", *anyway)
        if kind == "singleton":
            awaited.append("your earlier jobs of the same name to end")
        elif outcome != "failed":
            awaited.append(f"job {other} to {event}{_standing(other.removesuffix('_*'), view)}")
    joined = some_of(awaited, 3, " or " if "?" in job["Dependency"] else " and ")
    return Answer(f"It waits for {joined or 'another job'}.", *anyway)


def _standing(label: str, view: View) -> str:
    found = [each for each in view.queue if label in (each.id, each.label, each.label.partition("_")[0])]
    if any(each.reason == "DependencyNeverSatisfied" for each in found):
        return ", which can never start itself"
    if any(each.state != "PD" for each in found):
        return ", which is running"
    return f", which waits too ({found[0].reason})" if found else ""


def _partition_closed(job: Queued, view: View) -> Answer:
    states = ", ".join(f"{name} is {view.partitions.get(name, {}).get('State', 'closed')}" for name in job.partitions)
    return Answer(f"The partition {states}.", "Wait until an admin opens it, or submit to another.")


def _partition_time(job: Queued, view: View) -> Answer:
    most = max(seconds_in(view.partitions.get(name, {}).get("MaxTime", "")) or 0 for name in job.partitions)
    asked = "has no time limit" if job.seconds is None else f"asks for {words.duration(job.seconds)}"
    if not most:
        return Answer(f"It {asked}, which was more than {job['Partition']} allowed when Slurm last looked.")
    cause = f"It can never start: it {asked}, and {job['Partition']} allows {words.duration(most)}."
    return Answer(cause, "If that is enough, say so.", job.update(f"TimeLimit={most // 60}"))


def _partition_rule(*keys: str) -> Explainer:
    def explain(job: Queued, view: View) -> Answer:
        rules = [
            f"{name} has {key}={value}"
            for name in job.partitions
            for key, value in view.partitions.get(name, {}).items()
            if key in keys and value not in ("ALL", "UNLIMITED", "0", "NO")
        ]
        asked = f"{words.count(job.number('NumNodes'), 'node')}, {job['MinMemory']} of memory"
        asked += f", the account {job['Account']} and the QOS {job['QOS']}" if job["Account"] else ""
        cause = f"It can never start in {job['Partition']} ({job['Reason']}): it asks for {asked}"
        answer = Answer(f"{cause}{', and ' if rules else ''}{some_of(rules)}.", "Ask for less, or another partition.")
        return explain_impossible(job, view) or answer

    return explain


def _licenses(job: Queued, view: View) -> Answer:
    names = license_names(job["Licenses"])
    pools = [
        f"{each['Free']} of {each['Total']} {each['LicenseName']}"
        for each in view.licenses
        if each["LicenseName"] in names
    ]
    return Answer(
        f"It asks for the licenses {job['Licenses']}, and {some_of(pools)} are free.", "It starts when enough are."
    )


def _reservation(job: Queued, view: View) -> Answer:
    for each in view.reservations:
        if each["ReservationName"] == job["Reservation"] and int(each["StartTime"]) > view.now:
            return Answer(f"Its reservation {job['Reservation']} begins at {words.moment(int(each['StartTime']))}.")
    if job["Reservation"]:
        return Answer(f"Its reservation {job['Reservation']} is full, or too small or too short for it.")
    return explain_placing(job, view)


_ACCESS = ("AllowGroups", "AllowAccounts", "DenyAccounts", "AllowQos", "DenyQos", "ReqResv")
_SIZES = ("MinNodes", "MaxNodes", "MaxCPUsPerNode", "MaxMemPerNode", "MaxMemPerCPU")
_WITH_FIGURES: tuple[tuple[str, Explainer], ...] = (
    ("None|Priority|Resources|ReqNodeNotAvail|Nodes required for job are DOWN|Constraints", explain_placing),
    ("JobHeldUser|.* requeued (held|in .* state)", _held),
    ("BeginTime", _begin_time),
    ("Dependency(NeverSatisfied)?", _dependency),
    ("Partition(Down|Inactive)", _partition_closed),
    ("PartitionTimeLimit", _partition_time),
    ("Partition(NodeLimit|Config)|MaxMemPerLimit|BadConstraints", _partition_rule(*_SIZES)),
    ("(QOS|Account)NotAllowed|.*use this partition.*", _partition_rule(*_ACCESS)),
    ("(Association|QOS)(Job|Resource|Time)Limit", limited.explain_limit),
    ("Licenses", _licenses),
    ("Reservation", _reservation),
)
