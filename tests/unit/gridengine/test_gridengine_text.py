import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.activity import count_tasks
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine import replies
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.client import GridEngine, UnresolvedError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.complexes import (
    ComplexTable,
    understood,
    written,
)
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.admission import HOLD_MARK
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine.hosts import Host, marked
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import ScriptedRunner

UNIVA = (
    "#name shortcut type relop requestable consumable default urgency aapre\n#---\ngpu g RSMAP <= FORCED JOB 0 0 YES\n"
)


@pytest.mark.parametrize(
    "text", [UNIVA, "\ufeff" + UNIVA.replace("\n", "\r\n\r\n"), UNIVA.replace("FORCED", "forced") + "# end"]
)
def test_complexes_are_read_by_their_header_and_written_back_whole(text):
    table = ComplexTable.parse(text)
    gpu = table.find("g")
    assert (gpu.name, gpu.requestable, gpu.consumable, gpu.more) == ("gpu", "FORCED", "JOB", {"aapre": "YES"})
    assert table.text([gpu]) == "gpu g RSMAP <= FORCED JOB 0 0 YES\n"


def test_a_complex_with_a_column_missing_is_named():
    with pytest.raises(MusterError, match="'gpu g INT' does not have the columns"):
        ComplexTable.parse("gpu g INT\n")


@pytest.mark.parametrize(
    ("text", "kind", "meant"),
    [
        ("1.5G", "MEMORY", 1536 << 20),
        ("1g", "MEMORY", 10**9),
        ("0.000000", "BOOL", False),
        ("1:30:0", "TIME", 5400),
        ("NONE", "STRING", None),
        ("007", "STRING", "007"),
    ],
)
def test_values(text, kind, meant):
    assert understood(text, kind) == meant


@pytest.mark.parametrize(
    ("value", "kind"),
    [("1gb", "MEMORY"), (1.5, "INT"), ("maybe", "BOOL"), ("a,b", "STRING"), ("a b", "STRING"), ("a\nb", "STRING")],
)
def test_a_value_that_would_not_stay_one_is_refused(value, kind):
    with pytest.raises(MusterError):
        written(value, kind)


def test_false_and_zero_are_written():
    assert (written(False, "BOOL"), written(0, "INT")) == ("false", "0")


@given(
    st.text(st.characters(codec="utf-8").filter(str.isprintable), min_size=1), st.lists(st.sampled_from(["a.q", "b.q"]))
)
def test_any_reason_survives_in_a_complex(reason, queues):
    assert Host("n", values={HOLD_MARK: written(marked(reason, queues), "RESTRING")}).mark == (reason, queues)


@given(st.lists(st.from_regex(r"[a-z]{1,3}=[0-9]", fullmatch=True), min_size=1, max_size=5))
def test_wrapped_lines_read_like_whole_ones(pairs):
    printed = "hostname n1\ncomplex_values  " + ", \\\n     ".join(pairs) + "\nhostname n2\ncomplex_values NONE\n"
    hosts = replies.parse_objects(printed, "hostname")
    assert [replies.assignments(each["complex_values"]) for each in hosts.values()] == [
        dict(pair.split("=") for pair in pairs),
        {},
    ]


def test_overrides_and_task_ranges():
    assert replies.overrides("0,[@big=8], [a.lab=4]") == {"@big": "8", "a.lab": "4"}
    assert [count_tasks(text) for text in ("", "3-9:2", "2,4-10:1")] == [1, 4, 8]


def test_a_parallel_job_is_one_job_and_a_control_character_hides_none():
    job = "<job_list><JB_job_number>7</JB_job_number><JB_name>a\x01</JB_name><slots>2</slots></job_list>"
    queues = "".join(f"<Queue-List><name>all.q@{host}</name>{job}</Queue-List>" for host in "ab")
    instances, (parallel,) = replies.parse_qstat(f"<job_info><queue_info>{queues}</queue_info></job_info>")
    assert (parallel.slots, parallel.hosts, instances[1].jobs) == (4, ("a", "b"), ("7",))


def test_a_missing_command_names_the_package_and_the_path(tmp_path):
    with pytest.raises(MusterError, match=f"qconf is not in {tmp_path}/bin.*gridengine-client"):
        GridEngine(ScriptedRunner(), str(tmp_path)).complexes()


@pytest.mark.parametrize(
    ("switch", "status", "said"),
    [
        ("-mattr", 1, 'can\'t resolve hostname "n7"\nroot@head modified "n1" in exechost list\n'),
        ("-aattr", 1, 'unable to resolve host "n7"\n'),
        ("-ah", 0, 'can\'t resolve hostname "n7"\n'),
    ],
)
def test_each_way_of_saying_that_a_name_does_not_resolve_names_the_host(tmp_path, switch, status, said):
    runner = ScriptedRunner(qconf=lambda *call: Reply(status, "", said))
    (tmp_path / "bin/lx-amd64").mkdir(parents=True)
    (tmp_path / "bin/lx-amd64/qconf").touch(mode=0o755)
    with pytest.raises(UnresolvedError) as raised:
        GridEngine(runner, str(tmp_path)).change(switch)
    assert raised.value.hosts == ["n7"]
