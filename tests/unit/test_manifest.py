from ansible_collections.muster.hpc.plugins.module_utils._engine.manifest import (
    File,
    Key,
    Manifest,
    Observed,
    Service,
    Unwanted,
    User,
    describe,
    differences,
)
from ansible_collections.muster.hpc.plugins.module_utils._host.paths import PathState
from ansible_collections.muster.hpc.plugins.module_utils._host.systemd import Unit

SECRET = PathState("munge", "0600", 10, b"the key itself")
RUNNING = {"munge": Unit(active=True, enabled=True, started=20)}
MUNGE = Manifest(keys=[Key("munge", "/key", "munge", SECRET.digest)], services=[Service("munge", reads=("/key",))])


def states(steps):
    return [service["state"] for service in steps["services"]]


def test_a_host_that_is_as_it_should_be_has_no_steps():
    assert differences(MUNGE, Observed(paths={"/key": SECRET}, units=RUNNING, now=30)) == {}


def test_case_12_another_key_is_replaced_and_its_reader_restarted_without_showing_either():
    observed = Observed(paths={"/key": PathState("munge", "0600", 10, b"its own key")}, units=RUNNING, now=30)
    steps = differences(MUNGE, observed)
    assert (len(steps["key_files"]), states(steps)) == (1, ["restarted"])
    assert "own key" not in str([steps, describe(steps, observed)])


def test_a_file_dated_in_the_future_causes_no_endless_restarts():
    observed = Observed(paths={"/key": PathState("munge", "0600", 99, SECRET.content)}, units=RUNNING, now=30)
    assert differences(MUNGE, observed) == {}


def test_a_wrong_mode_is_repaired_without_a_restart():
    wanted = Manifest(files=[File("/f", "x")], services=[Service("munge", reads=("/f",))])
    steps = differences(wanted, Observed(paths={"/f": PathState("root", "0666", 10, b"x")}, units=RUNNING, now=30))
    assert (len(steps["files"]), states(steps)) == (1, [])


def test_a_user_that_the_host_can_look_up_is_left_alone():
    assert differences(Manifest(users=[User("slurm", 64030)]), Observed(users=frozenset(["slurm"]))) == {}


def test_only_the_sites_own_file_is_kept_when_it_is_in_the_way():
    wanted = Manifest(unwanted=[Unwanted("/ours", "# ours"), Unwanted("/theirs", "# ours")])
    steps = differences(
        wanted, Observed(paths={"/ours": PathState(content=b"# ours"), "/theirs": PathState(content=b"x")})
    )
    assert (steps["set_aside"], steps["unwanted"]) == (["/theirs"], ["/ours", "/theirs"])
