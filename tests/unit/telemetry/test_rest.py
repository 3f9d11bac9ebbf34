import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.activity import JobRun, NodeSample, count_tasks
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.rest import RestClient
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.token import TokenSource
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock
from stand_ins.slurmrestd import Slurmrestd, T, accounted, job, node, partition, wrapped

every_version = pytest.mark.parametrize("version", range(38, 46))
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["set", "number", "x"]), inner),
    max_leaves=4,
)


def connected(*versions):
    server = Slurmrestd(InstantClock(), *versions)
    tokens = TokenSource(server, server.clock, "watcher", 1800, margin=600, retries=0)
    return server, RestClient(server, ["http://head:6820"], tokens)


@every_version
def test_every_version_gives_one_shape(version):
    server, client = connected(version)
    gres = {"gres": "gpu:a100:4(S:0,1),shard:8", "used": "gpu:a100:3(IDX:0,2-3)"}
    server.nodes = [node(version, "g1", ("MIXED", "DRAIN"), allocated=2, reason="fan", **gres)]
    server.jobs, server.accounted = [job(version, 7, "FAILED", code=3)], [accounted(version, 8)]
    memory = (4096 << 20, 1024 << 20, 1024 << 20)
    assert client.nodes().items == [
        NodeSample("g1", "draining", "fan", ("all",), 8, 2, *memory, 1.5, {"a100": 4}, {"a100": 3}, attended="admin")
    ]
    assert client.jobs().items == [
        JobRun("7", T, "failed", "7", "job7", "ann", "lab", "all", "", 1, "c1", 2, 2**30, 1, T, T + 100, T + 8000, 3)
    ]
    (run,) = client.accounted_jobs(T, T + 1000).items
    assert (run.key, run.state, run.nodes, run.memory_bytes, run.end_time) == (
        ("8", T),
        "completed",
        "c1",
        2**30,
        T + 200,
    )
    assert [(each.host, each.primary, each.up) for each in client.controllers()] == [("head", True, True)]


@every_version
def test_unset_numbers_and_forecasts_are_left_out(version):
    server, client = connected(version)
    server.nodes = [node(version, "c1", load=None)]
    waiting = {"nodes": "", "array_task_string": "4-10%2", "state_reason": "ReqNodeNotAvail, UnavailableNodes:c[1-9]"}
    server.jobs = [job(version, 1), job(version, 2, "PENDING", **waiting)]
    running, pending = client.jobs().items
    assert (client.nodes().items[0].load, running.end_time, pending.start_time) == (None, None, None)
    assert (pending.tasks, pending.reason) == (7, "ReqNodeNotAvail")


@pytest.mark.parametrize(
    ("words", "state"),
    [
        (("IDLE", "DRAIN"), "drained"),
        (("IDLE", "NOT_RESPONDING"), "down"),
        (("IDLE", "CLOUD", "POWERED_DOWN", "NOT_RESPONDING"), "powered_down"),
        (("DOWN", "POWERED_DOWN"), "down"),
        (("IDLE", "A_FLAG_OF_A_LATER_RELEASE"), "blocked"),
        (("IDLE", "DYNAMIC_NORM", "CLOUD"), "idle"),
        (("IDLE", "MAINTENANCE", "RESERVED"), "maint"),
        (("IDLE", "DRAIN", "MAINTENANCE"), "drained"),
        (("IDLE", "RESERVED"), "reserved"),
        (("IDLE", "PLANNED"), "planned"),
        (("IDLE", "COMPLETING"), "completing"),
        (("IDLE", "REBOOT_REQUESTED"), "reboot"),
        (("FUTURE",), "future"),
    ],
)
def test_a_nodes_flags_decide_its_state(words, state):
    server, client = connected(42)
    server.nodes = [node(42, "c1", words)]
    assert client.nodes().items[0].state == state


@every_version
def test_only_a_partition_that_is_up_is_open(version):
    server, client = connected(version)
    server.partitions = [partition(version, state.lower(), state) for state in ("UP", "DOWN", "DRAIN", "INACTIVE")]
    server.partitions += [{**partition(version, "root"), "flags": ["root_only"]}, {"name": "odd"}]
    assert client.closed_partitions() == {"down", "drain", "inactive", "root"}


@every_version
def test_every_version_says_how_long_a_job_was_suspended(version):
    server, client = connected(version)
    number = wrapped if version >= 40 else int
    server.jobs = [job(version, 1, start=T + 100, suspend_time=number(T + 148), pre_sus_time=number(8))]
    server.accounted = [accounted(version, 1, suspended=40)]
    assert [each.suspension.seconds for each in client.jobs().items + client.accounted_jobs(T, T + 1000).items] == [
        40,
        40,
    ]


def test_a_window_that_reaches_back_to_1970_is_asked_for_in_times_that_slurm_takes():
    server, client = connected(42)
    server.accounted = [accounted(42, 1)]
    assert [run.job_id for run in client.accounted_jobs(0, T + 1000).items] == ["1"]


@every_version
def test_the_jobs_of_another_cluster_in_the_same_slurmdbd_are_left_out(version):
    server, client = connected(version)
    server.accounted = [accounted(version, 1), {**accounted(version, 2), "cluster": "other"}]
    assert [run.job_id for run in client.accounted_jobs(T, T + 1000, "lab").items] == ["1"]


def test_the_newest_shared_version_is_used_and_an_upgrade_is_followed():
    server, client = connected(38, 39, 40)
    client.jobs()
    server.versions = (44, 45, 46)
    client.jobs()
    assert [path[7:14] for path in server.paths if "jobs" in path] == ["v0.0.40", "v0.0.40", "v0.0.45"]
    server.versions = (46, 47)
    with pytest.raises(MusterError, match=r"serves v0\.0\.46, v0\.0\.47"):
        client.jobs()


@pytest.mark.parametrize("version", [38, 42])
def test_a_token_is_renewed_before_expiry_and_once_after_a_refusal(version):
    server, client = connected(version)
    for seconds, key, tokens in ((0, "key1", 1), (1199, "key1", 1), (1, "key1", 2), (0, "key2", 3), (9999, "key2", 4)):
        server.clock.sleep(seconds)
        server.key = key
        assert (len(client.nodes().items), server.tokens) == (1, tokens)


@every_version
def test_a_token_that_expired_during_an_outage_does_not_keep_the_controller_down(version):
    server, client = connected(version)
    for seconds, up in ((0, True), (0, False), (9999, True)):
        server.clock.sleep(seconds)
        server.controller_up = up
        assert [each.up for each in client.controllers()] == [up]


@pytest.mark.parametrize("version", [38, 42])
@pytest.mark.parametrize("part", ["listening", "controller_up", "database_up"])
def test_a_failure_is_an_error_and_never_an_empty_list(version, part):
    server, client = connected(version)
    assert client.accounted_jobs(T, T + 1).items == client.jobs().items == []
    setattr(server, part, False)
    with pytest.raises(MusterError, match="http://head:6820"):
        client.accounted_jobs(T, T + 1) if part == "database_up" else client.jobs()
    assert server.tokens <= 2


@pytest.mark.parametrize("body", [b"<html>Bad gateway</html>", b"{}", b'{"jobs": [', b"[" * 100_000])
def test_a_body_that_is_no_listing_is_an_error(body):
    server, client = connected(42)
    server.bodies["jobs"] = body
    with pytest.raises(MusterError):
        client.jobs()


@given(st.sampled_from([38, 39, 45]), st.sampled_from(["nodes", "jobs", "accounted"]), st.data())
def test_one_odd_record_is_read_or_counted_and_costs_no_other(version, kind, data):
    server, client = connected(version)
    good = {"nodes": node(version, "c1"), "jobs": job(version, 1), "accounted": accounted(version, 1)}[kind]
    setattr(server, kind, [good, {**good, data.draw(st.sampled_from(sorted(good))): data.draw(ANY_JSON)}])
    found = client.accounted_jobs(T, T + 1000) if kind == "accounted" else getattr(client, kind)()
    assert (len(found.items), found.skipped) in ((2, 0), (1, 1))


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99), st.integers(1, 5)), min_size=1), st.text(max_size=9))
def test_an_arrays_tasks_are_counted(spans, noise):
    text = ",".join(f"{low}-{low + more}:{step}" for low, more, step in spans)
    assert count_tasks(f"{text}%2") == sum(more // step + 1 for low, more, step in spans)
    assert count_tasks(noise) >= 1
