"""What is to be tried, and which outcomes pass."""

import zlib
from dataclasses import asdict, dataclass

from .guessing import guess
from .values import TABLE

KINDS = ("harmless", "hostile")
CHANGES = ("reconfigure", "restart", "rollback")


@dataclass(frozen=True)
class Trial:
    name: str
    order: dict  # for a worker
    is_guessed: bool = False

    def concluded(self, report):
        """The worker's report as a result, with a fault for an outcome that the table does not allow."""
        faults, value = list(report["faults"]), self.order.get("value")
        notes = list(report["notes"])
        if self.order.get("kind") == "harmless" and report.get("outcome"):
            is_applied = report["outcome"] == "applied"
            amiss = []
            if is_applied and value["not_applied"]:
                amiss = ["It is listed as not applied, and was applied."]
            elif is_applied and report.get("effect") not in ("scontrol", "file", None):
                amiss = [f"It took no effect: {report['effect']}."]
            elif not is_applied and not value["not_applied"]:
                amiss = [f"It is harmless, and was {report['outcome']}."]
            # A guess may well be wrong, and fails only by harming a job.
            (notes if self.is_guessed else faults).extend(amiss)
        if self.is_guessed and report.get("outcome") == "not parsed":
            notes, faults = [*notes, *faults], []
        return {**report, "name": self.name, "order": self.order, "faults": faults, "notes": notes}


def entry_of(setting):
    known = {name.lower(): entry for name, entry in TABLE.get(setting.section, {}).items()}
    return known.get(setting.name.lower())


def of_settings(settings):
    trials = []
    for setting in settings:
        entry = entry_of(setting) or guess(setting)
        for kind, value in zip(KINDS, (entry.harmless, entry.hostile)):
            if value:
                order = {"order": "value", "kind": kind, "section": setting.section, "setting": setting.name}
                name = f"{setting.section}/{setting.name}/{kind}"
                trials.append(Trial(name, {**order, "value": asdict(value)}, not entry_of(setting)))
    return trials


def of_steps(change):
    return Trial(f"steps/{change}", {"order": "steps", "change": change})


def of_kills(change, steps):
    """Each step twice: the run dies alone, or with all that it started, as in a power cut."""
    trials = []
    for step in steps:
        for is_alone in (False, True):
            # Of the two, one is followed by the same change, and the other by a run that takes it back.
            is_taken_back = bool(zlib.crc32(step.encode()) & 1) == is_alone
            order = {"change": change, "step": step, "is_alone": is_alone, "is_taken_back": is_taken_back}
            name = f"kill/{change}/{step}/{'alone' if is_alone else 'whole'}"
            trials.append(Trial(name, {"order": "kill", **order}))
    return trials
