"""How trials are shared out, blamed, kept and counted, with a stand-in for the cluster."""

from dataclasses import asdict

import pytest
from sweep import running
from sweep.clusters import WorkerError
from sweep.manuals import Setting
from sweep.results import Results, report
from sweep.steps import Steps
from sweep.trials import Trial
from sweep.values import Value

WELL = {"losses": [], "faults": [], "notes": [], "ran_out": False, "is_broken": False, "seconds": 1}


class Cluster:
    """The setting `Strands` leaves a job unable to start, which shows only when the queue runs out."""

    def __init__(self):
        self.is_stranded = False

    def ask(self, order):
        self.is_stranded |= order.get("setting") == "Strands"
        reply = {**WELL, "outcome": "applied", "effect": "scontrol"}
        if order["order"] != "checkpoint" and not order.get("thorough"):
            return reply
        return {**reply, **({"losses": ["waits"], "is_broken": True} if self.is_stranded else {"ran_out": True})}

    def reset(self):
        self.is_stranded = False


class Gone:
    def ask(self, order):
        raise WorkerError("gone")


def trial(setting, is_guessed=False, **value):
    order = {"order": "value", "kind": "harmless", "setting": setting, "value": asdict(Value(**{"value": 1, **value}))}
    return Trial(setting, order, is_guessed)


@pytest.fixture(name="results")
def results_file(tmp_path):
    return Results(tmp_path / "results.jsonl")


def test_a_loss_that_shows_at_a_checkpoint_is_traced_to_its_trial_and_the_rest_go_on(results):
    trials = [trial(name) for name in ("A", "Strands", *"BCDEFGHIJ")]
    assert running.run([Cluster()], trials, results.record) == []
    assert [name for name, result in results.by_name.items() if result["losses"]] == ["Strands"]
    lines, has_passed = report([], trials, results)
    assert not has_passed
    assert lines[-1] == "11 of 11 trials are done. 1 lost or stranded a job, and 0 failed in another way."


def test_a_cluster_that_is_gone_is_named_and_its_trial_has_no_result(results):
    assert running.run([Gone()], [trial("A")], results.record) == ["gone"]
    assert results.by_name == {}


def test_a_sweep_resumes_after_a_cut_line_and_repeats_a_value_that_has_changed(results):
    running.run([Cluster()], [trial("A")], results.record)
    with results.path.open("a") as stream:
        stream.write('\n{"name": "B", "los')
    running.run([Cluster()], [trial("C")], Results(results.path).record)
    again = Results(results.path)
    assert [bool(again.of(each)) for each in (*map(trial, "ABC"), trial("A", value=2))] == [True, False, True, False]


@pytest.mark.parametrize(
    ("given", "reply", "fault"),
    [
        ({}, {"outcome": "refused"}, "It is harmless, and was refused."),
        ({"not_applied": "busy"}, {"outcome": "refused"}, None),
        ({"not_applied": "busy"}, {"outcome": "applied"}, "It is listed as not applied, and was applied."),
        ({}, {"outcome": "applied", "effect": "slurm.conf lacks it"}, "It took no effect: slurm.conf lacks it."),
        ({"is_guessed": True}, {"outcome": "refused"}, None),
    ],
)
def test_the_harmless_values_that_are_not_applied_must_be_the_listed_ones(given, reply, fault):
    assert trial("A", **given).concluded({**WELL, **reply})["faults"] == ([fault] if fault else [])


def test_the_report_names_what_was_guessed_and_what_cannot_be_tried(results):
    lines = report([Setting("slurm.conf", "Future", ""), Setting("frontend", "Port", "")], [], results)[0]
    assert "  slurm.conf/Future" in lines
    assert any(line.startswith("  frontend/Port: it needs") for line in lines)


def test_a_poll_is_one_step_until_something_has_changed():
    steps = Steps()
    ping = ("subprocess.Popen", ("", ["/usr/bin/scontrol", "ping"]))
    staged = ("open", ("/etc/slurm/.slurm.conf.x1", None, 2))
    for event in (ping, ping, staged, ("os.rename", ("/etc/slurm/.slurm.conf.x1", "/etc/slurm/slurm.conf")), ping):
        steps.see(*event)
    assert steps.taken == ["scontrol ping #1", "write /etc/slurm/slurm.conf #1", "scontrol ping #2"]
