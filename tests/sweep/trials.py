"""What is to be tried, and which outcomes pass."""

from dataclasses import asdict, dataclass

from .guessing import guess
from .steps import changes_something
from .values import TABLE

KINDS = ("harmless", "hostile")
CHANGES = ("rehearsal", "reconfigure", "restart", "rollback")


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
    """At each step the run dies with all that it started, as in a power cut. After a change it also dies alone."""
    first = next((at for at, step in enumerate(steps) if changes_something(step) and ".lock" not in step), 0)
    # The three kinds of change begin alike, and "rehearsal" has that part.
    places = range(first + 1) if change == "rehearsal" else range(first, len(steps))
    trials = []
    for at in places:
        follows_change = at and (changes_something(steps[at - 1]) or "munged" in steps[at - 1])
        for is_alone in (False, True) if follows_change else (False,):
            # The next run has the same change, or takes it back.
            order = {"change": change, "step": steps[at], "is_alone": is_alone, "is_taken_back": at % 2 == is_alone}
            name = f"kill/{change}/{steps[at]}/{'alone' if is_alone else 'whole'}"
            trials.append(Trial(name, {"order": "kill", **order}))
    return trials
