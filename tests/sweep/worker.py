"""Stays on a cluster's head, and carries out one order for each line of its input."""

import json
import os
import socket
import sys
import time
import traceback
from pathlib import Path

from . import baseline, calls, effects, manuals, unchecked
from .commands import config, run, within
from .effects import Live
from .workload import RUN_OUT_SECONDS, Workload

# The changes that are killed. A lower MaxJobCount closes the partitions meanwhile. No shadow runs a prolog.
_KILLED = {
    "rehearsal": {"slurm.conf": {"MaxJobCount": 9000}},
    "reconfigure": {"slurm.conf": {"MaxJobCount": 9000}, "cgroup.conf": {"AllowedRAMSpace": 99}},
    "restart": {"slurm.conf": {"MaxJobCount": 9000, "ResumeProgram": "/opt/sweep/ok"}},
    "rollback": {"slurm.conf": {"MaxJobCount": 9000, "Prolog": "/opt/sweep/fail"}},
}
# A rehearsal is most of a change's cost. So it is left out of tidying up, and of a run that is to die after it.
_UNREHEARSED = {"skips_rehearsal": True}
_PING_SECONDS = 120
_ACCOUNTS = (
    *("add account physics,chemistry", "add user alice account=physics", "add user bob account=chemistry"),
    *("add qos short MaxWall=10", "add qos other"),
)


class Worker:
    def __init__(self, busy, free):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
        addresses = map(socket.gethostbyname, (busy, free))
        cluster = within(60, config)["clustername"]
        self.site = baseline.Site(busy, free, *addresses, cluster, memory)
        self.queue, self.base, self.report = Workload(), None, {}

    def obey(self, order, **arguments):
        """`losses` are what happened to jobs, and `faults` is all else that went wrong."""
        self.report = {"losses": [], "faults": [], "notes": [], "ran_out": False, "is_broken": False}
        started = time.monotonic()
        try:
            getattr(self, order)(**arguments)
        except Exception:
            self._fault(traceback.format_exc())
        return {**self.report, "seconds": round(time.monotonic() - started, 1)}

    def prepare(self):
        """Leaves the baseline in force, and the queue empty."""
        for change in _ACCOUNTS:
            run("sacctmgr", "--immediate", *change.split())
        self._expect(calls.call({**baseline.options(self.site), **_UNREHEARSED}), "applied", "The baseline")
        self._put_right()
        self.base = Live.read()
        self.report["version"] = self.base.config["slurm_version"]

    def read_manuals(self):
        self.report["manuals"] = manuals.installed()

    def checkpoint(self):
        if self.queue.ids:
            self._run_out()
        self.report["ran_out"] = not self.report["losses"]

    def value(self, kind, section, setting, value, thorough=False):
        value = self.site.filled(value)
        changes = baseline.changes_of(section, setting, value)
        if kind == "hostile":
            files = unchecked.files_with(self.base.files, self.site, changes, value["on"])
            if words := unchecked.parser_fault(files, section, self.site.busy):
                self.report |= {"outcome": "not parsed", "faults": [f"Slurm does not parse it: {words}"]}
                return
        self._fill()
        reply = calls.call(baseline.options_with(self.site, changes, value["on"]))
        self.report |= {"outcome": reply["outcome"], "words": reply["words"]}
        # A busy node's new hardware is refused alone, and the rest of such a change is applied.
        is_changed = reply.get("result", {}).get("changed")
        if reply["outcome"] != "applied" and not is_changed:
            if reply["outcome"] == "crashed":
                self._fault("The run crashed.")
            self._judge(thorough)
            self._check_baseline(f"it was {reply['outcome']}")
            return
        live = Live.read()
        self.report["effect"] = effects.effect(self.base, live, self.site, section, setting, value)
        self.report["was_in_force"] = not is_changed
        self.queue.watch(value["watch"])
        if value["declared"]:
            self._judge_preemption(reply["result"])
        else:
            self._judge(thorough or kind == "hostile" or bool(live.out_of_order()))
        if not self.report["losses"]:
            self._unset(section, setting, value)

    def without_checks(self, changes, patience=RUN_OUT_SECONDS):
        self._fill()
        self.report |= unchecked.apply(
            unchecked.files_with(self.base.files, self.site, self.site.filled(changes), "busy")
        )
        self._lose(self.queue.losses())
        if not self.report["losses"]:
            self._lose(self.queue.run_out(patience))
        self.report["is_broken"] = True

    def steps(self, change, thorough=False):
        self._fill()
        reply = calls.call(self._killed(change))
        self._expect(reply, _ending(change), "The change")
        if change in ("reconfigure", "restart") and not reply.get("result", {}).get("action", "").startswith(change):
            self._fault(f"The change is no {change}.")
        self.report |= {"outcome": reply["outcome"], "steps": reply["steps"]}
        self._back_to_baseline(thorough, _UNREHEARSED)

    def kill(self, change, step, is_alone, is_taken_back, thorough=False):
        """The next run has the same change, or else is that of an admin who has taken it back."""
        self._fill()
        first = calls.call(self._killed(change), step, is_alone)
        if first["outcome"] != "killed":
            self.report["outcome"] = "not reached"
            self._expect(first, _ending(change), "The run that was to be killed")
            self._back_to_baseline(thorough, _UNREHEARSED)
            return
        self.report["outcome"] = "finished"
        ending = "applied" if is_taken_back else _ending(change)
        asked = baseline.options_with(self.site, {} if is_taken_back else _KILLED[change])
        self._expect(calls.call(asked), ending, "The next run")
        is_changed = ending == "applied" and not is_taken_back
        live = Live.read()
        if (live.config.get("maxjobcount") == "9000") != is_changed or not live.runs_its_file:
            self._fault("The next run left the wrong configuration in force.")
        if left := live.out_of_order() or live.partitions.keys() - self.base.partitions.keys():
            self._fault(f"The next run left {left}.")
        if not within(15, lambda: not list(Path("/var/cache").glob("muster-shadow-*"))):
            self._fault("A shadow's folder was left.")
        if is_changed:
            self._back_to_baseline(thorough, _UNREHEARSED)
        else:
            self._judge(thorough)
            self._check_baseline("the next run")

    def _killed(self, change):
        return {**baseline.options_with(self.site, _KILLED[change]), **({} if change == "rehearsal" else _UNREHEARSED)}

    def _back_to_baseline(self, thorough, terms):
        self._expect(calls.call({**baseline.options(self.site), **terms}), "applied", "The run without the change")
        self._judge(thorough)
        return self._check_baseline("it was unset")

    def _unset(self, section, setting, value):
        live = self._back_to_baseline(False, {} if self.queue.ids else _UNREHEARSED)
        if not self.report["is_broken"]:
            was, now = (each.shown(self.site, section, setting, value) for each in (self.base, live))
            if was != now and setting != "State":
                self.report["notes"].append(f"Once it was unset, scontrol showed {now!r} and not {was!r}.")
                self.report["is_broken"] = True

    def _fill(self):
        if not self.queue.ids:
            self.queue.fill()

    def _judge(self, must_run_out):
        if self.queue.ids:
            self._lose(self.queue.losses())
            if not self.report["losses"] and (must_run_out or self.queue.is_in_doubt):
                self._run_out()

    def _judge_preemption(self, result):
        """The admin has ordered it. So a job may be hit, if the plan has named it."""
        named = {job["label"] for job in result["plan"]["jobs"] if job["fate"] == "exposed"}
        self.report["exposed"] = sorted(named)
        if not named:
            self.report["faults"].append("The plan names no job that it exposes.")
        hit = self.queue.losses()
        self._lose({name: fate for name, fate in hit.items() if self.queue.ids[name] not in named})
        if hit:
            self.report["notes"].append(f"It preempted {', '.join(hit)}.")
        if not self.report["losses"]:
            spared = {name for name, label in self.queue.ids.items() if label not in named}
            left = self.queue.run_out()
            self._lose({name: fate for name, fate in left.items() if name in spared and not hit})
            self.report["ran_out"] = not left
            self.report["is_broken"] |= bool(left)

    def _run_out(self):
        self._lose(self.queue.run_out())
        self.report["ran_out"] = not self.report["losses"]

    def _check_baseline(self, after):
        # A slurmd that died of the change is started again by systemd, and slurmctld may hear of it only at a ping.
        within(_PING_SECONDS, lambda: "NOT_RESPONDING" not in str(Live.read().out_of_order()), 2)
        live = Live.read()
        # A cluster keeps the order of its partitions, which a trial may have changed.
        had, has = ({line for text in each.files.values() for line in text.splitlines()} for each in (self.base, live))
        if had != has or not live.runs_its_file:
            self._fault(f"The last good files are not in force after {after}: {sorted(had ^ has)}")
        elif left := live.out_of_order():
            if self.report.get("outcome") in ("refused", "rolled back"):
                self.report["faults"].append(f"After {after}, there is {left}.")
            else:
                self.report["notes"].append(f"After {after}, there was {left}.")
            self._put_right()
        return live

    def _put_right(self):
        def is_in_order():
            live = Live.read()
            for name in live.out_of_order():
                run("scontrol", "update", name, "State=RESUME" if name.startswith("Node") else "State=UP")
            return live.nodes and not live.out_of_order()

        if not within(20, is_in_order):
            self.report["is_broken"] = True
            self.report["notes"].append(f"It could not be put right: {Live.read().out_of_order()}.")

    def _expect(self, reply, outcome, what):
        if reply["outcome"] != outcome:
            self._fault(f"{what} was {reply['outcome']}: {reply['words']}")

    def _lose(self, fates):
        self.report["losses"] += [f"{name} {fate}" for name, fate in fates.items()]
        self.report["is_broken"] |= bool(fates)

    def _fault(self, words):
        self.report["faults"].append(words)
        self.report["is_broken"] = True


def _ending(change):
    return "rolled back" if change == "rollback" else "applied"


def main():
    worker = Worker(*sys.argv[1:])
    for line in sys.stdin:
        print(json.dumps(worker.obey(**json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
