"""Which steps share a task, and what a fault stops."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.job import Job
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.steps import EachHost, Once, on_one_host
from stand_ins.inventory import inventory_of
from stand_ins.play import Link, Play
from stand_ins.small_families import Issue, Motd, ServingHosts

HOSTS = {"hosts": ["head", "c1", "c2"]}
LAST = "Fail the hosts that could not go on"


class Script:
    """Makes steps that write their names in `taken`, and plays them."""

    def __init__(self, folder):
        self.folder, self.taken = folder, []

    def action(self, name, fault=""):
        def take(run):
            self.taken.append(name)
            if fault:
                raise MusterError(fault)

        return take

    def once(self, name, fault="", **options):
        return Once(name, self.action(name, fault), **options)

    def each(self, name, due_on=(), fails_on=()):
        def take(run, host):
            self.action(f"{name} {host}", "broken" if host in fails_on else "")(run)

        return EachHost(name, take, lambda run, host: host in due_on)

    def play(self, *work, heads=(), checks=()):
        taken = self.taken

        class Scripted(Job):
            def before_probe(self):
                return heads

            def probe(self, host):
                if heads:
                    taken.append(f"probe {host}")

            def plan(self):
                return checks

            def steps(self):
                return work

        return Play(self.folder, inventory_of(HOSTS), Link(), Scripted).to_its_end()


@pytest.fixture(name="script")
def empty_script(tmp_path):
    return Script(tmp_path / "store")


def test_no_step_gets_a_task_of_its_own_while_nothing_is_due_on_a_host(script):
    play = script.play(script.each("a"), script.once("b"), script.each("c"), script.once("d"), script.each("e"))
    assert (script.taken, play.tasks) == (["b", "d"], [])


def test_the_shared_task_ends_at_the_first_step_that_is_due_on_a_host(script):
    play = script.play(script.each("a"), script.once("b"), script.each("c", ["c2"]), script.once("d"), script.each("e"))
    assert (script.taken, play.tasks) == (["b", "c c2", "d"], ["c", "d", "e", LAST])


def test_a_step_is_judged_only_after_the_steps_before_it(script):
    due_on = []
    script.play(Once("a", lambda run: due_on.append("c1")), script.each("b", due_on))
    assert script.taken == ["b c1"]


@pytest.mark.parametrize(("is_due", "tasks"), [(True, ["keys", "b", LAST]), (False, [])])
def test_a_step_that_reveals_secrets_never_runs_in_the_shared_task(script, is_due, tasks):
    play = script.play(script.once("keys", due=lambda run: is_due, reveals=True), script.once("b"))
    assert (play.tasks, "keys" in script.taken, "keys" in play.turns) == (tasks, is_due, False)


def test_the_fault_of_a_task_that_hides_its_result_is_still_said(script):
    assert script.play(script.once("keys", "no keys", reveals=True)).link.said == ["no keys"]


def test_a_fault_on_a_head_skips_the_probe_and_all_after_it(script):
    heads = [script.once("a", "down"), script.once("b")]
    play = script.play(script.once("work"), heads=heads, checks=[script.once("check")])
    assert (script.taken, play.failures) == (["a"], [("", "down")])


def test_a_refusal_of_the_plan_skips_all_the_work(script):
    play = script.play(script.each("work", ["c1"]), checks=[script.once("a", "refused"), script.once("b")])
    assert (script.taken, play.failures) == (["a"], [("", "refused")])


@pytest.mark.parametrize("due_before", [[], ["c1"]], ids=["shared", "in its own task"])
@pytest.mark.parametrize("on", ["head", lambda run: "head"], ids=["named", "chosen at its turn"])
def test_a_step_that_stops_the_run_is_the_last_to_be_taken(script, due_before, on):
    stopping = script.once("b", "refused", on=on)
    play = script.play(script.each("a", due_before), stopping, script.each("c", ["c1"]), script.once("d"))
    assert (script.taken[-1], {fault for host, fault in play.failures}) == ("b", {"refused"})
    assert "The run stopped at the error above." in play.link.summary[-1]


def test_a_host_that_fails_in_its_own_step_stops_no_other(script):
    play = script.play(script.each("a", ["c1", "c2"], fails_on=["c1"]), script.each("b", ["c1", "c2"]))
    assert (script.taken, play.failures) == (["a c1", "a c2", "b c2"], [("c1", "broken")])


def test_a_fault_that_a_head_finds_in_a_host_fails_that_host_once(script):
    finds = [Once("a", lambda run: run.fail({"c1": "first"})), Once("b", lambda run: run.fail({"c1": "second"}))]
    play = script.play(*finds, script.each("c", ["c1", "c2"]), script.each("d", ["c1", "c2"]))
    assert (script.taken, play.failures) == (["c c2", "d c2"], [("c1", "first")])


def test_a_fault_from_the_very_last_step_still_fails_its_host(script):
    play = script.play(Once("a", lambda run: run.fail({"c1": "late"})))
    assert (play.failures, play.job().run.alive) == ([("c1", "late")], ["head", "c2"])


def test_a_step_of_one_host_fails_it_alone_and_its_later_steps_are_left_out(script):
    own = [on_one_host(name, script.action(name, "broken"), "c1") for name in "ab"]
    play = script.play(*own, script.once("c"))
    assert (script.taken, play.failures) == (["a", "c"], [("c1", "broken")])


def test_a_step_whose_host_is_chosen_at_its_turn_runs_once(script):
    script.play(script.each("a", ["head"], fails_on=["head"]), script.once("b", on=lambda run: run.alive[0]))
    assert script.taken == ["a head", "b"]


class SmallSite:
    def __init__(self, folder):
        self.folder = folder

    def play(self, by_host=None, check_mode=False, **asked):
        inventory = inventory_of(HOSTS, {"folder": self.folder}, by_host)
        inventory.families, inventory.check_mode = (Motd(), Issue()), check_mode
        return Play(self.folder / "store", inventory, Link(ServingHosts(self.folder)), **asked).to_its_end()

    def written(self):
        return {
            f"{path.parent.name} {path.name}" for name in ("motd", "issue") for path in self.folder.glob(f"*/{name}")
        }


@pytest.fixture(name="site")
def small_site(tmp_path):
    return SmallSite(tmp_path)


def test_a_rerun_makes_one_call_for_each_host_and_changes_nothing(site):
    assert (site.play().failures, len(site.written())) == ([], 6)
    again = site.play()
    assert ([host for host, request, unseen in again.link.sent], again.tasks) == (["head", "c1", "c2"], [])
    assert again.link.summary == ["Nothing was changed.", "Nothing is left to do."]


def test_check_mode_names_the_changes_that_a_run_then_makes(site):
    foreseen = site.play(check_mode=True).link.summary
    assert (site.written(), foreseen[0]) == (set(), "A run would make these changes:")
    assert foreseen[1:-2] == site.play().link.summary[1:-1] != []


def test_one_hosts_refusal_keeps_every_host_unchanged(site):
    play = site.play({"c2": {"issue_refusal": "It is busy."}})
    assert (play.failures, site.written()) == ([("", "c2: It is busy. Nothing was changed.")], set())


def test_a_host_with_a_fault_fails_once_and_the_others_are_built(site):
    play = site.play({"c1": {"motd_fault": "It has no disk.", "issue_fault": "It has no disk."}})
    assert play.failures == [("c1", "c1: It has no disk.")]
    assert site.written() == {"head motd", "head issue", "c2 motd", "c2 issue"}
    assert play.job().results() == {"failed_hosts": ["c1"]}


@pytest.mark.parametrize("asked", [{"tags": ["motd"]}, {"skipped_tags": ["issue"]}])
def test_tags_limit_the_changes_and_the_summary_names_what_is_left(site, asked):
    summary = site.play(**asked).link.summary
    assert site.written() == {"head motd", "c1 motd", "c2 motd"}
    assert summary[-1] == "  Run it with --tags issue too: c[1-2],head needs changes that it covers."


def test_a_family_that_the_tags_leave_out_can_still_refuse_the_run(site):
    play = site.play({"c2": {"issue_refusal": "It is busy."}}, tags=["motd"])
    assert ("It is busy." in play.failures[0][1], site.written()) == (True, set())


def test_a_family_that_the_tags_leave_out_still_fails_a_host_with_a_fault(site):
    assert site.play({"c2": {"issue_fault": "It has no disk."}}, tags=["motd"]).failures == [("c2", "It has no disk.")]


def test_a_mistyped_tag_stops_the_run_which_still_ends_with_a_summary(site):
    play = site.play(tags=["modt"])
    assert play.failures == [("", "No family is called modt, so that tag would be ignored. Did you mean motd?")]
    assert (site.written(), play.link.summary[0]) == (set(), "Nothing was changed.")


def test_a_tag_that_is_like_no_familys_changes_nothing_and_is_named(site):
    play = site.play(tags=["website"])
    assert (site.written(), play.failures) == (set(), [])
    assert "  The tag website names nothing that this inventory has. Use one of: motd, issue." in play.link.summary


def test_a_role_that_is_used_alone_neither_checks_nor_builds_another_family(site):
    play = site.play({"c2": {"issue_refusal": "It is busy."}}, families=["motd"])
    assert (play.failures, site.written()) == ([], {"head motd", "c1 motd", "c2 motd"})
