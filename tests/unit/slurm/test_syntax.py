"""YAML to Slurm's text and back."""

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import (
    SlurmConf,
    format_line,
    included_name,
    logical_lines,
    parse_line,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.settings import Settings, lines_from_yaml
from hypothesis import given
from hypothesis import strategies as st

CLEAN = "ClusterName=a\nNodeName=DEFAULT CPUs=4\nNodeName=c[1-2] NodeAddr=x,y Weight=2\nPartitionName=p Nodes=c[1-2]\n"


def lines(text):
    return list(Settings.from_yaml(yaml.safe_load(text), "slurm_conf of head").lines())


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("PreemptMode: OFF", ["PreemptMode=OFF"]),
        ("UsePAM: yes", ["UsePAM=YES"]),
        ("MaxTime: '12:00:00'", ["MaxTime=12:00:00"]),
        ("MaxTime: 2-00:00:00", ["MaxTime=2-00:00:00"]),
        ("MaxTime: 30", ["MaxTime=30"]),
        ("SuspendTime: 600", ["SuspendTime=600"]),
        ("MaxRAMPercent: 98.5", ["MaxRAMPercent=98.5"]),
        ("SlurmctldHost: [a, b(10.0.0.2)]", ["SlurmctldHost=a", "SlurmctldHost=b(10.0.0.2)"]),
        ("PrivateData: [jobs, users]", ["PrivateData=jobs,users"]),
        (
            "SchedulerParameters: {bf_continue: true, bf_window: 60, defer: no}",
            ["SchedulerParameters=bf_continue,bf_window=60"],
        ),
        ("FromTheFuture: [a, b]", ["FromTheFuture=a", "FromTheFuture=b"]),
        ("RebootProgram: 'reboot -f #now'", ['RebootProgram="reboot -f \\#now"']),
        ("NodeSet: {gpu: {Feature: a100}}", ["NodeSet=gpu Feature=a100"]),
        ("DownNodes: ['c1 Reason=\"bad fan\"']", ['DownNodes=c1 Reason="bad fan"']),
        ("include: extra.conf", ["Include extra.conf"]),
        ("SlurmdLogFile: null", []),
    ],
)
def test_a_setting_reaches_slurm_with_its_meaning(typed, written):
    assert lines(typed) == written
    stored = Settings.from_yaml(yaml.safe_load(typed), "").as_dict()
    assert Settings.from_yaml(stored, "").as_dict() == stored


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("MaxTime: 12:00:00", 'MaxTime is the number 43200.*"12:00:00"'),
        ("DefaultTime: 30:00", '"30:00"'),
        ("OverTimeLimit: 1:00:00", '"1:00:00"'),
        ("NewerSlurmsAge: 1:00:00", '"1:00:00"'),
        ("Features: on", "Features is True.*quotes"),
        ("NewerSlurmsMode: OFF", "is False.*quotes"),
        ("Features: 1.10", "float"),
        ("Comment: 2026-01-01", "date"),
        ('MailProg: "a\\nSlurmUser=root"', "line break"),
        ("{Weight: 1, weight: 2}", "twice"),
        ("'Weight=1': null", "no Slurm setting"),
        ("[Weight]", "Give a mapping"),
    ],
)
def test_a_value_that_yaml_may_have_altered_is_refused(typed, message):
    with pytest.raises(MusterError, match=f"slurm_conf of head.*{message}"):
        lines(typed)


def test_an_overridden_list_keeps_what_we_depend_on_and_the_admins_own_value():
    given_list = Settings.of(authaltparameters="jwt_key=/own,x")
    assert (
        given_list.including("AuthAltParameters", ["jwt_key=/ours", "y"]).get("AuthAltParameters") == "jwt_key=/own,x,y"
    )


def test_pasted_lines_read_like_mappings():
    pasted = lines_from_yaml(["# GPUs\r\nName=gpu  File=/dev/a \r\n\r\nName=mps Count=2"], "")
    mapped = lines_from_yaml([{"Name": "gpu", "File": "/dev/a"}, {"Name": "mps", "Count": 2}], "")
    assert [line.as_dict() for line in pasted] == [line.as_dict() for line in mapped]


values = st.text(st.characters(codec="utf-8", exclude_characters='"').filter(str.isprintable), max_size=12)


@given(st.lists(st.tuples(st.from_regex(r"[A-Za-z]{1,8}", fullmatch=True), values), min_size=1, max_size=4))
def test_what_is_written_reads_back_the_same(pairs):
    assert [parse_line(line) for line in logical_lines(format_line(pairs) + "\n")] == [pairs]


@given(st.text('aN=\\#" \n\r[1]', max_size=30))
def test_any_text_is_read_or_refused_with_a_message(text):
    try:
        assert all(key == key.lower() for key in SlurmConf.parse(text).settings)
    except MusterError as error:
        assert "Write Key=Value" in str(error)


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "  # note\n\n"),
        CLEAN.replace("NodeName", "nodename").replace("CPUs=", "CPUS = "),
        CLEAN.replace(" Weight", " \\\r\n  Weight"),
        "Include rest.conf",
    ],
)
def test_a_file_as_admins_type_it_reads_like_a_clean_one(typed):
    conf = SlurmConf.parse(typed, {"rest.conf": CLEAN}.get)
    assert conf == SlurmConf.parse(CLEAN)
    assert conf.nodes["c2"] == {"cpus": "4", "nodeaddr": "y", "weight": "2"}


def test_a_file_that_includes_itself_is_refused():
    with pytest.raises(MusterError, match="nested over 10"):
        SlurmConf.parse("Include a", lambda name: "Include a")


def test_a_node_defined_twice_is_refused():
    with pytest.raises(MusterError, match="c2 is defined twice"):
        SlurmConf.parse("NodeName=c[1-2]\nNodeName=c2")


def test_an_include_gets_the_last_cluster_name_in_lower_case():
    assert included_name("%c.conf", "ClusterName=old\r\n  clustername = Lab\r\n#ClusterName=x\r\n") == "lab.conf"
