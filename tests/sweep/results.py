"""The results file, from which a sweep resumes, and the report."""

import json
import threading
from collections import Counter
from contextlib import suppress

from .trials import CHANGES, KINDS, entry_of


class Results:
    """One line of JSON for each result. Of a trial's lines, the last counts."""

    def __init__(self, path):
        self.path, self.by_name, self._lock = path, {}, threading.Lock()
        for line in path.read_text().splitlines() if path.exists() else ():
            # A kill may have cut a line short.
            with suppress(ValueError):
                result = json.loads(line)
                self.by_name[result["name"]] = result

    def record(self, result):
        with self._lock, self.path.open("a") as stream:
            stream.write(f"\n{json.dumps(result)}")
            self.by_name[result["name"]] = result
            print(f"{result['name']}: {described(result)}", flush=True)

    def of(self, trial):
        """Its result, unless its value has been changed since."""
        result = self.by_name.get(trial.name)
        is_same = result and result["order"].get("value") == json.loads(json.dumps(trial.order.get("value")))
        return result if is_same else None


def has_failed(result):
    return bool(result["losses"] or result["faults"])


def described(result):
    parts = [f"{result.get('outcome', 'no outcome')} in {result['seconds']} s."]
    if has_failed(result):
        value = result["order"].get("value", {}).get("value", "")
        parts += [f"FAILED {value!r}:", *(f"Job {each}." for each in result["losses"]), *result["faults"]]
        parts += [f"The run said: {result['words']}"] if result.get("words") else []
    return " ".join([*parts, *result["notes"]])


def report(settings, trials, results):
    """Its lines, and whether the sweep has passed."""
    done = {trial.name: result for trial in trials if (result := results.of(trial))}
    failed = [result for result in done.values() if has_failed(result)]
    sections = Counter(setting.section for setting in settings)
    lines = [f"{len(settings)} settings: {_counted(sections)}"]
    for kind in KINDS:
        ours = [result for result in done.values() if result["order"].get("kind") == kind]
        lines.append(f"{len(ours)} {kind} values: {_counted(Counter(map(_outcome, ours)))}")
    for change in CHANGES:
        ours = [result for name, result in done.items() if name.startswith(f"kill/{change}/")]
        lines.append(f"{len(ours)} kills in a {change}: {_counted(Counter(map(_outcome, ours)))}")
    entries = {f"{setting.section}/{setting.name}": entry_of(setting) for setting in settings}
    for heading, items in {
        "Harmless values that were not applied": [
            f"{name}: {result.get('outcome')}. {result['order']['value']['not_applied'] or 'It is not listed.'}"
            for name, result in done.items()
            if result["order"].get("kind") == "harmless" and result.get("outcome") != "applied"
        ],
        "What the lab cannot try": [
            f"{name}: {each.untried}" for name, each in entries.items() if each and each.untried
        ],
        "Settings that the table lacks, whose values were guessed": [name for name, e in entries.items() if not e],
        "Notes": [f"{name}: {' '.join(result['notes'])}" for name, result in done.items() if result["notes"]],
        "Failures": [f"{result['name']}: {described(result)}" for result in failed],
    }.items():
        lines += ["", f"{heading} ({len(items)}):", *(f"  {item}" for item in items)] if items else []
    harmed = sum(bool(result["losses"]) for result in failed)
    summary = f"{len(done)} of {len(trials)} trials are done. {harmed} lost or stranded a job"
    lines += ["", f"{summary}, and {len(failed) - harmed} failed in another way."]
    return lines, not failed


def _outcome(result):
    outcome = result.get("outcome", "no outcome")
    if outcome != "applied":
        return outcome
    if result.get("was_in_force"):
        return "in force already"
    if result["order"]["kind"] == "harmless":
        return "applied and shown by scontrol" if result.get("effect") == "scontrol" else "applied and in the file"
    if result["losses"]:
        return "applied with harm"
    return "applied as declared preemption" if "exposed" in result else "applied with no harm"


def _counted(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "none"
