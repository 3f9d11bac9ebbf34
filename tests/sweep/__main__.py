"""Sets and unsets every setting of Slurm's manuals, and kills a change at every step, under a busy queue."""

import argparse
import json
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from lab.hosts import CHECKOUT, Lab

from . import manuals, running, trials
from .clusters import SweptCluster, code
from .results import Results, has_failed, report

_FOLDER = CHECKOUT / ".lab" / "sweep"


def _options():
    parser = argparse.ArgumentParser(prog="sweep", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="run these again: a setting, or a pattern such as 'partition/*' or 'kill/restart/*'")
    add("--failed", action="store_true", help="run again what has failed, and nothing else")
    add("--report", action="store_true", help="run nothing")
    add("--thorough", action="store_true", help="have the queue run out after every trial")
    add("--clusters", type=int, default=6, help="how many run side by side")
    add("--hosts", nargs="+", metavar="HEAD,NODE", help="use these lab hosts, and make none")
    add("--ssh-config", type=Path, default=_FOLDER / "ssh_config", help="how to reach --hosts")
    return parser.parse_args()


def _clusters(options):
    pairs = [each.split(",") for each in options.hosts or ()]
    if not pairs:
        pairs = [(f"head{number}", f"free{number}") for number in range(1, options.clusters + 1)]
        hosts = {head: {"groups": [], "preinstalled": "head-node"} for head, free in pairs}
        Lab("sweep").add("trixie", {**hosts, **{free: {"groups": [], "preinstalled": "node"} for head, free in pairs}})
    clusters = [SweptCluster(options.ssh_config.resolve(), *pair) for pair in pairs]
    for cluster in clusters:
        if not cluster.is_built:
            cluster.build()
    packed = code()
    with ThreadPoolExecutor(len(clusters)) as pool:
        list(pool.map(lambda cluster: cluster.start(packed), clusters))
    return clusters


def _is_due(trial, result, options):
    if options.names:
        patterns = [each.lower() for name in options.names for each in (name, f"*/{name}/*", f"{name}/*")]
        is_named = any(fnmatchcase(trial.name.lower(), pattern) for pattern in patterns)
        return is_named and (not options.failed or not result or has_failed(result))
    if result:
        return options.failed and has_failed(result)
    return not options.failed


def _kills(results):
    counted = (results.of(trials.of_steps(change)) for change in trials.CHANGES)
    return [
        kill for each in counted if each for kill in trials.of_kills(each["order"]["change"], each.get("steps", []))
    ]


def _settings():
    texts = json.loads((_FOLDER / "manuals.json").read_text())
    return [setting for name, roff in texts.items() for setting in manuals.settings_in(name, roff)]


def _sweep(options, results):
    """Gives what went wrong with the clusters themselves."""
    clusters = _clusters(options)
    try:
        (_FOLDER / "manuals.json").write_text(json.dumps(clusters[0].ask({"order": "read_manuals"})["manuals"]))
        counts = [trials.of_steps(change) for change in trials.CHANGES]
        if any(_is_due(trial, results.of(trial), options) for trial in (*counts, *_kills(results))):
            # The steps are those of today's code.
            running.run(clusters, counts, results.record)
        due = [*_kills(results), *trials.of_settings(_settings())]
        due = [trial for trial in due if _is_due(trial, results.of(trial), options)]
        if options.thorough:
            due = [replace(trial, order={**trial.order, "thorough": True}) for trial in due]
        # Mixed, so that some clusters wait while others work. What is likeliest to fail comes first.
        random.Random(0).shuffle(due)
        due.sort(key=lambda trial: trial.order.get("kind") == "harmless")
        print(f"{len(due)} trials on Slurm {clusters[0].version}", flush=True)
        return running.run(clusters, due, results.record)
    finally:
        for cluster in clusters:
            cluster.stop()


def main():
    options = _options()
    # The trials that have begun are then finished and kept.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit("The sweep was stopped. Run it again to go on."))
    _FOLDER.mkdir(parents=True, exist_ok=True)
    results = Results(_FOLDER / "results.jsonl")
    if options.report and not results.by_name:
        sys.exit(f"{results.path} has no result yet.")
    faults = [] if options.report else _sweep(options, results)
    every = [*trials.of_settings(_settings()), *map(trials.of_steps, trials.CHANGES), *_kills(results)]
    lines, has_passed = report(_settings(), every, results)
    print("\n".join(["", *lines, *faults]))
    is_whole = options.names or options.failed or all(map(results.of, every))
    sys.exit(0 if has_passed and is_whole and not faults else 1)


main()
