import base64
import json
import socket

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud import connection, replies
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.client import NodeSet
from hypothesis import given
from hypothesis import strategies as st
from lab.self_signed import self_signed
from stand_ins.cyclecloud import listen

HEADER = base64.b64encode("muster:pä55:word".encode()).decode()


@pytest.mark.parametrize(
    ("options", "faults", "words"),
    [
        ({"password": "wrong-pä55"}, [], "refused the password of muster"),
        ({"cluster": "other"}, [], "has no cluster 'other'"),
        ({"ca_path": None}, [], "not trusted.*ca_path"),
        ({"ca_path": "/no/such.pem"}, [], "ca_path is /no/such.pem"),
        ({"url": "https://muster:pä55:word@127.0.0.1"}, [], "holds a login"),
        ({"url": "cyclecloud.example.org"}, [], "Give one such as https://"),
        ({"username": None}, [], "username is not given.*CYCLECLOUD_USERNAME"),
        ({}, [(200, "<html><title>Sign in</title></html>")], "an HTML page in place of JSON: Sign in"),
        ({}, [(200, {"error": "busy"})], "sent no list of nodes"),
        ({}, [(302, "")], "redirects to /login"),
        ({}, [(403, "")], "does not allow this to muster"),
        ({}, [(500, f"<pre>Basic {HEADER} pä55:word</pre>")] * 5, r"answered 500: Basic \(hidden\) \(hidden\)"),
        ({}, ["drop"] * 5, "gave no answer"),
    ],
)
def test_each_fault_has_its_own_message_without_the_password(cloud, options, faults, words):
    cloud.state.faults = list(faults)
    with pytest.raises(MusterError, match=words) as failure:
        cloud.client(**options).nodes()
    assert "pä55" not in str(failure.value)
    assert len(cloud.state.requests) <= max(1, len(faults))


def test_a_server_that_never_answers_is_given_up(cloud):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(MusterError, match=r"gave no answer.*timed out"),
    ):
        cloud.client(url=f"https://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05, retries=1).nodes()


def test_passing_faults_are_retried(cloud):
    cloud.state.add("hpc-1", "hpc")
    cloud.state.faults = [(503, "busy"), "drop", (429, "slow down")]
    assert [node.name for node in cloud.client().nodes()] == ["hpc-1"]


def test_verification_can_be_turned_off(cloud):
    assert cloud.client(ca_path=None, validate_certs=False).nodes() == []


@pytest.mark.parametrize("faults", [["lose"], ["drop"], ["lose", "drop", (502, "")], ["lose", *["drop"] * 4]])
def test_a_create_whose_reply_is_lost_yields_exactly_one_set_of_nodes(cloud, faults):
    cloud.state.faults = list(faults)
    made = cloud.client().create([NodeSet("hpc", 3)])[0]
    assert [node.name for node in made] == list(cloud.state.nodes) == ["hpc-1", "hpc-2", "hpc-3"]


def test_a_409_for_bad_input_is_no_lost_reply(cloud):
    with pytest.raises(MusterError, match=r"refused to create.*Unknown node array.*Nothing was changed"):
        cloud.client().create([NodeSet("nope")])


def test_a_change_of_unknown_outcome_says_so(cloud):
    cloud.state.faults = ["lose", *["drop"] * 9]
    with pytest.raises(MusterError, match="may have been carried out"):
        cloud.client().create([NodeSet("hpc")])


def test_a_stop_whose_reply_is_lost_still_tells_the_nodes_apart(cloud):
    cloud.state.add("hpc-1", "hpc")
    cloud.state.add("hpc-2", "hpc", _error="locked")
    nodes = cloud.client().nodes()
    cloud.state.faults = ["lose"]
    assert list(cloud.client().act("terminate", nodes)) == ["hpc-2"]


def test_a_stop_never_hits_a_newer_node_of_the_same_name(cloud):
    cloud.state.add("hpc-1", "hpc")
    old = cloud.client().nodes()
    cloud.state.add("hpc-1", "hpc")
    assert cloud.client().act("terminate", old) == {"hpc-1": "CycleCloud left it out"}
    assert cloud.state.nodes["hpc-1"]["TargetState"] == "Started"


def test_nodes_with_fields_missing_do_not_hide_the_others(cloud):
    cloud.state.faults = [
        (200, {"nodes": [{"Name": "bare", "Hostname": None, "Configuration": "x"}, {"NodeId": "1"}, 7]})
    ]
    client = cloud.client()
    assert client.nodes() == [replies.Node("bare")]
    assert "2 nodes with no name" in client.warnings[0]


keys = st.sampled_from(
    ["Name", "Status", "Configuration", "nodearrays", "name", "buckets", "virtualMachine", "memory", "maxCount"]
)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
)


@given(st.lists(any_json, max_size=4))
def test_any_json_is_read_without_a_crash(records):
    nodes, skipped = replies.parse_nodes(records)
    assert len(nodes) + skipped == len(records)
    assert all(name for name in replies.parse_cluster({"nodearrays": records}).nodearrays)


def test_secrets_are_left_out_of_the_configuration():
    configuration = {
        "slurm": {"accounting": {"Password": "s3", "user": "slurm"}, "munge_key": "s3", "role": "execute"},
        "mounts": [{"sas_token": "s3", "url": "https://a.example.org/c?sv=1&sig=s3"}, "mysql://a:s3@db"],
    }
    kept = replies.without_secrets(configuration)
    assert "s3" not in json.dumps(kept)
    assert kept["slurm"] == {"accounting": {"user": "slurm"}, "role": "execute"}


@pytest.fixture(name="node_config")
def this_host_is_a_node(tmp_path, monkeypatch):
    own = {
        "config": {"web_server": "https://own.example.org/", "username": "node", "password": "own"},
        "cluster": {"name": "c"},
    }
    (tmp_path / "node.json").write_bytes(b"\xef\xbb\xbf" + json.dumps({"cyclecloud": own}).encode())
    monkeypatch.setattr(connection, "NODE_CONFIG", tmp_path / "node.json")


@pytest.mark.usefixtures("node_config")
def test_an_option_wins_over_the_environment_and_that_over_the_nodes_file():
    environment = {"CYCLECLOUD_CLUSTER": "env", "CYCLECLOUD_USERNAME": "env", "CYCLECLOUD_VALIDATE_CERTS": "False"}
    found = connection.Connection.resolve({"cluster": "option"}, environment)
    assert found == connection.Connection("https://own.example.org", "env", "own", "option", validate_certs=False)


@pytest.mark.usefixtures("node_config")
def test_a_nodes_password_is_not_sent_to_another_server():
    with pytest.raises(MusterError, match="password, cluster is not given"):
        connection.Connection.resolve({"url": "https://other.example.org"}, {})


@pytest.fixture(name="installed")
def server_with_the_installers_certificate(tmp_path, monkeypatch, cloud):
    """What a newer node's connection.json says of it."""
    public, private = self_signed(tmp_path)
    server = listen(cloud.state, private)
    own = {**cloud.options, "url": f"https://127.0.0.1:{server.server_port}/", "ca_path": None}
    (tmp_path / "connection.json").write_text(json.dumps({**own, "tls": {"public": public.read_text()}}))
    (tmp_path / "node.json").write_text(json.dumps({"cyclecloud": {"node": {"name": "hpc-1"}}}))
    monkeypatch.setattr(connection, "NODE_CONFIG", tmp_path / "node.json")
    yield own
    server.shutdown()
    server.server_close()


def test_a_self_signed_certificate_is_pinned_by_ca_path(cloud, installed, tmp_path):
    assert cloud.client(url=installed["url"], ca_path=str(tmp_path / "installed.pem")).nodes() == []
    with pytest.raises(MusterError, match="not trusted"):
        cloud.client(url=installed["url"], ca_path=str(self_signed(tmp_path, "other")[0])).nodes()


def test_a_newer_node_has_its_login_and_the_certificate_in_connection_json(cloud, installed):
    assert cloud.client(**dict.fromkeys(installed)).nodes() == []


def test_a_login_from_elsewhere_gets_the_nodes_certificate_for_that_server_alone(cloud, installed):
    assert cloud.client(**installed).nodes() == []
    assert not connection.Connection.resolve({**installed, "url": "https://other.example.org"}, {}).certificate


@pytest.mark.usefixtures("installed")
def test_both_of_jetpacks_files_are_hidden_from_jobs(tmp_path):
    paths = [tmp_path / "node.json", tmp_path / "connection.json"]
    for path in paths:
        path.chmod(0o644)
    connection.hide_login()
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o640, 0o640]


@given(st.recursive(st.none() | st.text(), lambda inner: st.dictionaries(st.sampled_from(["url", "x"]), inner)))
def test_any_connection_json_gives_a_connection_or_an_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "connection.json"
    path.write_text(json.dumps(content))
    with pytest.raises(MusterError, match="is not given"):
        connection.Connection.resolve({"node_config": str(path)}, {})
