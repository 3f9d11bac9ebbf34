"""How a plan is worded and bounded, and where a run shows it."""

import json
from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import encode
from ansible_collections.muster.hpc.plugins.module_utils._core.reporting import report
from ansible_collections.muster.hpc.plugins.module_utils._engine.calls import Answer
from ansible_collections.muster.hpc.plugins.module_utils._engine.outcome import Diff, Outcome
from ansible_collections.muster.hpc.plugins.module_utils._engine.running import parts
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.store import PRIVATE_TEXTS
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head_calls import Configured, Looked, Planned
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.live import Live
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.plan import Plan, PlanRefusedError
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.preview import Preview
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.findings import (
    AffectedJob,
    Findings,
    RejectedShape,
)
from hypothesis import example, given
from hypothesis import strategies as st
from stand_ins import playbook
from stand_ins.inventory import inventory_of
from stand_ins.machine import InstantClock
from stand_ins.new_hosts import KEYS, NewHosts
from stand_ins.play import Link, Play

GROUPS = {"slurm_controller": ["head"], "slurm_compute": ["c1", "c2"]}
WAITS = AffectedJob("4182", "alice", "relax-7", "waits", "PartitionTimeLimit")
LINE = "job 4182 (alice, relax-7): would wait for good, PartitionTimeLimit"
PASSED = replace(Plan.of("reconfigure", Findings(jobs=[WAITS])), rehearsed="a digest")
REFUSED = replace(PASSED, refusal="Refused: no.", rehearsed="")
DIFF = Diff("slurm.conf", "MaxTime=3-0\n", "MaxTime=1-0\n")


def many(count, name="x"):
    return [replace(WAITS, label=str(number), user=f"u{number % 7}", name=name) for number in range(1, count + 1)]


def test_many_jobs_are_grouped_by_fate_and_reason_with_the_worst_first():
    plan = Plan.of("restart_all", Findings(jobs=[*many(3000), AffectedJob("9000", "bob", "long", "ends")]))
    assert plan.lines == [
        "Action: restart slurmctld and every slurmd",
        "job 9000 (bob, long): would be ended",
        "3000 jobs of u0, u1, u2, u3, u4 and 2 more (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ...): "
        "would wait for good, PartitionTimeLimit",
    ]


def test_a_job_that_two_checks_name_is_shown_once_with_its_worst_fate():
    plan = Plan.of("none", Findings(jobs=[WAITS, replace(WAITS, fate="vanishes", reason="")]))
    assert plan.job_lines == ["job 4182 (alice, relax-7): would vanish from the queue"]
    assert plan.with_accounts(Plan.of("none", Findings(jobs=[WAITS]))) == plan


def test_the_data_is_bounded_and_its_counts_are_whole():
    jobs = [replace(job, reason=f"{job.label} {'r' * 500}") for job in many(10_000, "n" * 5000)]
    shapes = [RejectedShape(f"--mem={number}", "no", number, 1) for number in range(5000)]
    plan = Plan.of("reconfigure", Findings(jobs=jobs, shapes=shapes))
    assert len(json.dumps(plan.as_data())) < 80_000
    assert (plan.job_count, plan.shape_count, plan.shapes[0].jobs) == (10_000, 5000, 4999)
    assert plan.job_lines[-1] == "9980 more jobs, for other reasons"


@given(st.text())
@example("\x1b[2J\nNo job is affected.\u202e{{{ lookup('pipe', 'id') }}{%{#")
def test_no_name_of_a_job_reaches_a_terminal_or_a_template_as_an_order(name):
    (line,) = Plan.of("none", Findings(jobs=[replace(WAITS, name=name)])).job_lines
    assert line.isprintable()
    assert not any(opening in line for opening in ("{{", "{%", "{#"))


class Built(NewHosts):
    def __init__(self, plan, transacted=None, nodes="c[1-2]"):
        keys = dict.fromkeys(KEYS, "a digest")
        super().__init__(Live(running=True, slurm_conf_digest="a digest", key_digests=keys, nodes=nodes))
        self.planned, self.transacted = plan, transacted or plan

    def __call__(self, host, request):
        if request.function.endswith(":plan"):
            return Answer(encode(Planned(self.planned, [DIFF])), clock=InstantClock().now())
        return super().__call__(host, request)

    def look(self, host, expected, proposal):
        return Looked(self.live, Preview(may_change=True))

    def run_slurmctld(self, host, options, dry_run):
        return Configured(Outcome(), {}, self.live, planned=Planned(self.transacted, [DIFF]))


@pytest.fixture(name="site")
def runs_site(tmp_path):
    def site(hosts, check_mode=False, diff=False, private=(), **variables):
        inventory = inventory_of(GROUPS, variables)
        inventory.check_mode = check_mode
        play = Play(tmp_path / "store", inventory, Link(hosts), families=["slurm"], diff=diff)
        play.job().run.note(play.job().asked)
        play.store.put(list(private), PRIVATE_TEXTS)
        play.to_its_end()
        play.results = parts.finish(play.job()).results
        play.calls = {request.function.partition(":")[2]: request for host, request, unseen in play.link.sent}
        return play

    return site


@pytest.mark.parametrize("check_mode", [True, False])
def test_a_refused_run_changes_no_host_and_shows_and_hands_on_its_plan(site, check_mode):
    play = site(Built(REFUSED), check_mode, diff=True)
    assert list(play.calls) == ["look", "probe", "plan"]
    assert play.failures == [("", "head: Refused: no. Nothing was changed.")]
    assert {"  -MaxTime=3-0", "  +MaxTime=1-0", "  Action: reconfigure", f"  {LINE}"} <= set(play.link.summary)
    data = play.results["change_plan"]
    assert (data["refusal"], data["jobs"], "+MaxTime=1-0" in data["diff"]) == ("Refused: no.", [encode(WAITS)], True)


def test_only_a_preview_says_that_there_is_nothing_to_do(site):
    assert "  Action: nothing" in site(Built(Plan()), check_mode=True).link.summary
    assert "Slurm's plan:" not in site(Built(Plan())).link.summary


def test_the_summary_has_no_diff_unless_it_is_asked_for(site):
    summary = site(Built(REFUSED)).link.summary
    assert (f"  {LINE}" in summary, "  +MaxTime=1-0" in summary) == (True, False)


def test_the_transaction_is_told_what_was_rehearsed_and_the_run_keeps_those_findings(site):
    play = site(Built(PASSED), slurm_allow_stranding=True)
    options = play.calls["run_slurmctld"].arguments["options"]
    assert (options["planned"], options["allow_stranding"], play.failures) == (encode(PASSED), True, [])
    assert play.results["change_plan"]["jobs"] == [encode(WAITS)]
    assert f"  {LINE}" in play.link.summary


def test_a_refusal_by_the_transaction_stops_the_run_and_replaces_the_plan(site):
    play = site(Built(Plan("reconfigure", rehearsed="a digest"), REFUSED))
    assert (play.failures, "change_nodes" in play.calls) == ([("", "head: Refused: no.")], False)
    assert play.results["change_plan"]["jobs"] == [encode(WAITS)]


@pytest.mark.parametrize("check_mode", [True, False])
def test_the_jobs_of_refused_accounts_are_in_the_plan_and_a_real_run_records_the_refusal(site, check_mode):
    hosts, accounts = Built(Plan()), replace(REFUSED, account_commands=["modify account lab set MaxWall=60"])
    hosts.look = lambda *call, **options: Looked(hosts.live, Preview(refusal=REFUSED.refusal, accounts=accounts))
    hosts.record_refusal = lambda *call, **options: None
    play = site(hosts, check_mode, diff=True)
    assert {"  +modify account lab set MaxWall=60", "  Action: change the accounts"} <= set(play.link.summary)
    assert list(play.calls) == ["look", "probe", *([] if check_mode else ["record_refusal"])]
    assert (play.failures, f"  {LINE}" in play.link.summary) == (
        [("", "head: Refused: no. Nothing was changed.")],
        True,
    )


def test_new_nodes_are_defined_before_those_that_they_replace_are_pruned(site):
    play = site(Built(PASSED, nodes="c1,old"), slurm_prune_nodes=True)
    names = [request.function.partition(":")[2] for host, request, unseen in play.link.sent]
    order = [name for name in names if name in ("run_slurmctld", "change_nodes")]
    assert order == ["run_slurmctld", "change_nodes", "run_slurmctld", "change_nodes"]


def test_a_vaulted_text_of_many_lines_is_not_in_the_plans_diff(site, monkeypatch):
    secret = "local token = 'first half'\nlocal more = 'second half'\n"
    monkeypatch.setitem(globals(), "DIFF", Diff("job_submit.lua", "", secret))
    play = site(Built(REFUSED), diff=True, private=[secret])
    assert "+(hidden)" in play.results["change_plan"]["diff"]
    assert "half" not in json.dumps([play.results, play.link.summary])


def test_a_refused_removal_drains_no_node_of_any_scheduler(tmp_path):
    groups = {**GROUPS, "pbs_server": ["ph"], "pbs_compute": ["p1"]}
    play = playbook.Play(tmp_path, groups, {"head_calls.plan_removal": Planned(REFUSED)})
    play.run("remove", nodes="c1,p1")
    assert (play.calls, play.refusal) == (["head_calls.plan_removal on head"], "head: Refused: no.")
    assert LINE in play.summary


class Module:
    def __init__(self):
        self.params, self.no_log_values, self._diff = {}, set(), True

    def fail_json(self, **result):
        raise SystemExit(result)


def test_a_module_that_is_refused_returns_the_plan_and_shows_the_diff_without_passwords():
    def refuse():
        diff = {"after_header": "slurm.conf", "before": "JobCompPass=secret\n", "after": "JobCompPass=secret\nA=1\n"}
        raise PlanRefusedError(REFUSED, [diff])

    with pytest.raises(SystemExit) as ended:
        report(Module(), refuse)
    result = ended.value.code
    assert result["plan"]["jobs"] == [encode(WAITS)]
    assert result["msg"].endswith(" JobCompPass=(hidden)\n+A=1")
