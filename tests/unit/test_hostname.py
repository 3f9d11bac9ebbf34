import json
import os

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.jetpack import Jetpack
from ansible_collections.muster.hpc.plugins.module_utils._families.hostname.describe import NamedHost, describe_names
from ansible_collections.muster.hpc.plugins.module_utils._families.hostname.registration import Registration, Wanted
from ansible_collections.muster.hpc.plugins.module_utils._host.names import check_hostname
from ansible_collections.muster.hpc.plugins.module_utils._host.resolver import Resolver, parse_hosts
from ansible_collections.muster.hpc.plugins.module_utils._host.systemd import Systemd
from ansible_collections.muster.hpc.plugins.module_utils._host.waagent import (
    MONITOR,
    AzureAgent,
    conf_value,
    with_monitoring,
)
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of
from stand_ins.machine import InstantClock, ScriptedRunner


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a=1\nKEY=n\nb=2\n", "a=1\nKEY=y\nb=2\n"),
        ("KEY=y\n", "KEY=y\n"),
        ('KEY = "Y" # on\n', 'KEY = "Y" # on\n'),
        ("KEY=yes\n", "KEY=y\n"),
        ("KEY=\n", "KEY=y\n"),
        ('  KEY =  "n"  # y\r\n', "  KEY =  y  # y\r\n"),
        ("# KEY=y\n", "# KEY=y\nKEY=y\n"),
        ("a=\xe9", "a=\xe9\nKEY=y\n"),
        ("a=1\r\n", "a=1\r\nKEY=y\r\n"),
        ("KEY=y\nKEY=n", "KEY=y\nKEY=y"),
        ("KEY=n\nKEY=y\n", "KEY=n\nKEY=y\n"),
        ("KEYPeriod=30\n", "KEYPeriod=30\nKEY=y\n"),
        ("provisioning.monitorhostname=y\n", "provisioning.monitorhostname=y\nKEY=y\n"),
    ],
)
def test_waagent_conf_is_edited_with_all_other_bytes_kept(before, after):
    before, after = (text.replace("KEY", MONITOR).encode("latin-1") for text in (before, after))
    assert with_monitoring(before) == after


@given(
    st.lists(st.sampled_from([MONITOR.encode(), b"=", b"y", b"n", b"#", b'"', b" ", b"\t", b"\r", b"\n", b"\xff"])).map(
        b"".join
    )
)
def test_any_waagent_conf_ends_up_on_with_at_most_one_line_touched(conf):
    edited = with_monitoring(conf)
    assert conf_value(edited, MONITOR) in ("y", "Y")
    assert with_monitoring(edited) == edited
    assert sum(old.rstrip(b"\r") != new.rstrip(b"\r") for old, new in zip(conf.split(b"\n"), edited.split(b"\n"))) <= 1


@given(st.text("a1. #\t\r\n", max_size=30))
def test_no_comment_or_white_space_in_etc_hosts_becomes_a_name(text):
    assert all(
        word and not set(word) & set("# \t\r\n") for line in parse_hosts(text) for word in (line.address, *line.names)
    )


@pytest.mark.parametrize(
    "name", ["", "hpc_1", "-a", "a-", "a..b", "a b", "é", "a\n", "x" * 64, "a." * 32 + "a", "10.0.0.4"]
)
def test_a_name_that_rfc_1123_forbids(name):
    with pytest.raises(MusterError, match="which is no hostname"):
        check_hostname(name, "name")


class Machine:
    """An Azure VM whose agent behaves as the real one: it looks at each command, so at every poll."""

    def __init__(self, root, conf=f"{MONITOR}=n\n", hosts="", name="ip-0A000004", record=None, loses=0, azure=True):
        self.root, self.clock, self.name, self.dns, self.loses = root, InstantClock(4e9), name, "ip-0A000004", loses
        self.record, self.believes, self.starts = root / "lib/published_hostname", None, 0
        for folder in ("etc", "lib"):
            (root / folder).mkdir()
        (root / "etc/waagent.conf").write_text(f"Lib.Dir=/lib\n{conf}")
        (root / "etc/hosts").write_text(hosts)
        if record:
            self._record(record)
        link = {"ifname": "eth0", "addr_info": [{"family": "inet", "local": "10.0.0.4", "scope": "global"}]}
        self.runner = ScriptedRunner(
            systemctl=self._systemctl,
            hostnamectl=lambda arguments, environment: setattr(self, "name", arguments[1]) or "",
            getent=self._getent,
            ip=lambda arguments, environment: json.dumps([link] if "address" in arguments else []),
        )
        self.agent = AzureAgent(Systemd(self.runner, self.clock), "waagent", root) if azure else None
        self._start()

    def _record(self, name):
        self.record.write_text(name)
        os.utime(self.record, (self.clock.now(), self.clock.now()))

    def _start(self):
        watching = f"{MONITOR}=y" in (self.root / "etc/waagent.conf").read_text()
        if watching and not self.record.exists():
            self._record(self.name)
        self.believes = self.record.read_text() if watching else None

    def _systemctl(self, arguments, environment):
        if arguments[0] == "start":
            self.starts += 1
            self._start()
        return "ActiveState=active\nSubState=running\nActiveEnterTimestamp=Fri 2095-01-01 00:00:00.000000 UTC\n"

    def _getent(self, arguments, environment):
        if self.believes not in (None, self.name):
            self.believes, self.loses = self.name, self.loses - 1
            self._record(self.name)
            self.dns = self.name if self.loses < 0 else self.dns
        found = arguments[-1] in (self.dns, "10.0.0.4")
        return f"10.0.0.4 {self.dns.upper()}.internal.cloudapp.net\n" if found else ""

    def register(self, dry_run=False, **options):
        helpers = (Resolver(self.runner, self.root), Jetpack(self.runner, self.root), self.agent, lambda: self.name)
        return Registration(Wanted("hpc-1", **options), self.runner, self.clock, *helpers).converge(dry_run)


@pytest.mark.parametrize(
    ("machine", "steps"),
    [
        ({}, "agent_configured agent_restarted renamed"),
        ({"conf": f"{MONITOR}=y\n"}, "renamed"),
        ({"conf": f"{MONITOR}=y\n", "loses": 2}, "renamed republished republished"),
        ({"conf": f"{MONITOR}=y\n", "name": "hpc-1"}, "republished"),
        ({"name": "hpc-1"}, "agent_configured agent_restarted republished"),
    ],
)
def test_the_name_reaches_dns_with_no_more_restarts_than_needed(tmp_path, machine, steps):
    machine = Machine(tmp_path, **machine)
    assert machine.register()["steps"] == steps.split()
    assert machine.dns == "hpc-1"
    starts = machine.starts
    assert (machine.register()["changed"], machine.starts) == (False, starts)


def test_a_publish_that_is_always_lost_ends_with_a_message(tmp_path):
    with pytest.raises(MusterError, match=r"after 120 s DNS gives no address for hpc-1.*waagent\.log"):
        Machine(tmp_path, loses=99).register()


def test_the_agent_can_be_left_alone(tmp_path):
    machine = Machine(tmp_path)
    assert machine.register(manage_agent=False, wait=False)["steps"] == ["renamed"]
    assert (machine.starts, conf_value((tmp_path / "etc/waagent.conf").read_bytes(), MONITOR)) == (0, "n")


def test_check_mode_shows_both_changes_and_makes_neither(tmp_path):
    machine = Machine(tmp_path)
    assert len(machine.register(dry_run=True)["diff"]) == 2
    assert (machine.name, machine.starts) == ("ip-0A000004", 0)


@pytest.mark.parametrize("line", ["127.0.1.1\tHPC-1.local hpc-1", "10.0.0.4 ip-0A000004"])
def test_a_line_in_etc_hosts_that_hides_the_answer_is_named_before_any_change(tmp_path, line):
    machine = Machine(tmp_path, hosts=f"127.0.0.1 localhost\r\n# 10.9.9.9 hpc-1\r\n{line}\r\n")
    with pytest.raises(MusterError, match="line 3 of /etc/hosts"):
        machine.register()
    assert machine.name == "ip-0A000004"


def test_off_azure_a_right_line_in_etc_hosts_is_enough(tmp_path):
    machine = Machine(tmp_path, hosts="10.0.0.4 hpc-1\n127.0.1.1 hpc-1\n", azure=False)
    assert (machine.register()["steps"], machine.starts) == (["renamed"], 0)


def inventory(in_run=("a",), **hosts):
    return inventory_of({"hosts": list(hosts)}, by_host=hosts, in_run=in_run)


def test_a_host_that_nobody_asked_to_rename_has_only_a_clouds_login_to_hide():
    standalone = {"source": "f", "standalone_dns": True, "hostname": "ip-0a000004", "reachable_name": "ip-0A000004"}
    in_cloud = {f"cyclecloud_{key}": value for key, value in standalone.items()}
    assert describe_names(inventory(a={})) is None
    assert describe_names(inventory(("a", "b"), a={}, b=in_cloud)).hosts == {"b": NamedHost(False, hides_login=True)}


def test_the_block_of_names_is_whole_under_limit():
    asked = {"hostname_hosts_file": "yes"}
    limited = inventory(
        a={**asked, "ansible_host": "10.0.0.1"}, b={**asked, "hostname_address": "10.0.0.2", "hostname_name": "n2.lab"}
    )
    spec = describe_names(limited)
    assert list(spec.hosts) == ["a"]
    assert limited.attach[spec.cluster.hosts_block] == "10.0.0.1 a\n10.0.0.2 n2.lab n2 b\n"


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"hostname_name": "same"}, "a and b would both be named same"),
        ({"hostname_name": "hpc_1"}, "hostname_name of a is 'hpc_1'"),
        ({"hostname_host_file": True}, "Did you mean hostname_hosts_file"),
        ({"hostname_hosts_file": True}, "needs the IP address of a"),
    ],
)
def test_wrong_variables(variables, words):
    with pytest.raises(MusterError, match=words):
        describe_names(inventory(a=variables, b=variables))
