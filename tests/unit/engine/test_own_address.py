"""An installer's line that leads the host's name to a loopback address."""

import json

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine import visit
from ansible_collections.muster.hpc.plugins.module_utils._engine.family import Contents, Stage
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining import own_address as subject
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.hosts import JoiningHost
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._host.resolver import Resolver, parse_hosts
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock, ScriptedRunner

DEBIAN = "127.0.0.1\tlocalhost\n127.0.1.1\thead.example.org\thead\n::1 localhost ip6-localhost\n"


class Head:
    def __init__(self, path):
        self.path, self.addresses, self.dns = path, ["10.0.0.1", "192.168.0.1"], {}
        self.machine = Machine(ScriptedRunner(ip=self.ip, getent=self.getent), InstantClock())

    def ip(self, arguments, environment):
        found = [{"family": "inet", "scope": "global", "local": each} for each in self.addresses]
        return json.dumps([] if "route" in arguments else [{"ifname": "eth0", "addr_info": found}])

    def getent(self, arguments, environment):
        return self.dns.get(arguments[-1], "")

    def converge(self, address=""):
        resources = subject.own_address(JoiningHost("head", "head", True, False, address=address), self.machine)
        return visit.apply_resources(self.machine, Contents(Stage("daemons", ""), resources)).changes

    def lines_for(self, name):
        return [(each.address, *each.names) for each in parse_hosts(self.path.read_text()) if name in each.names]


@pytest.fixture(name="head")
def head_from_the_installer(tmp_path, monkeypatch):
    monkeypatch.setattr(subject, "HOSTS_FILE", str(tmp_path / "hosts"))
    monkeypatch.setattr(subject.socket, "gethostname", lambda: "head")
    monkeypatch.setattr(Resolver, "_behind_systemd_resolved", lambda self: False)
    (tmp_path / "hosts").write_text(DEBIAN)
    return Head(tmp_path / "hosts")


@pytest.mark.parametrize(
    ("in_inventory", "chosen"), [("192.168.0.1", "192.168.0.1"), ("203.0.113.9", "10.0.0.1"), ("", "10.0.0.1")]
)
def test_the_name_gets_the_inventorys_address_if_the_host_has_that(head, in_inventory, chosen):
    assert head.converge(in_inventory)
    assert head.lines_for("head") == [(chosen, "head", "head.example.org")]
    assert not head.converge(in_inventory)


def test_the_host_agrees_with_dns_on_its_address_and_full_name(head):
    head.dns = {"head": "192.168.0.1 STREAM head.cluster\n", "192.168.0.1": "192.168.0.1 head.cluster\n"}
    head.converge("10.0.0.1")
    assert head.lines_for("head") == [("192.168.0.1", "head.cluster", "head", "head.example.org")]


def test_a_line_that_all_hosts_share_still_comes_first(head):
    head.path.write_text(f"{DEBIAN}192.168.0.1 head.cluster head")
    head.converge("10.0.0.1")
    assert [line[:2] for line in head.lines_for("head")] == [("192.168.0.1", "head.cluster"), ("192.168.0.1", "head")]


def test_localhost_and_the_sites_bytes_stay(head):
    head.path.write_bytes(b"# caf\xe9\n127.0.0.1 localhost HEAD\n::1 head localhost\n")
    head.converge()
    assert head.path.read_bytes().startswith(b"# caf\xe9\n")
    head.path.write_text(head.path.read_text(errors="replace"))
    assert head.lines_for("localhost") == [("127.0.0.1", "localhost"), ("::1", "localhost")]


def test_the_line_follows_the_host_to_a_new_address(head):
    head.converge()
    head.addresses = ["10.0.0.7"]
    head.converge()
    assert head.lines_for("head") == [("10.0.0.7", "head", "head.example.org")]


def test_a_host_without_such_a_line_is_asked_nothing(head):
    head.path.write_text("127.0.0.1 localhost\n127.0.1.1 image\n")
    assert (head.converge(), head.machine.runner.commands) == ([], [])


def test_a_line_that_cannot_be_mended_or_will_come_back_is_named(head):
    head.path.write_text(f"# Your system has configured 'manage_etc_hosts' as True.\n{DEBIAN}")
    head.addresses = []
    assert not head.converge()
    head.addresses = ["10.0.0.1"]
    assert head.converge()
    assert ["line 3 of /etc/hosts (127.0.1.1 head" in each for each in head.machine.warnings] == [True, True]


@given(st.lists(st.sampled_from(["127.0.1.1 ", "::1 ", "10.0.0.9 ", "head ", "Head.x\t", "n1 ", "#", "\n", "\r\n"])))
def test_any_file_settles_at_once_and_keeps_every_other_name(words):
    def others(text):
        return [(line.address, name) for line in parse_hosts(text) for name in line.names if name == "n1"]

    mended = subject.with_address("".join(words), "10.0.0.1", ["head"])
    assert not subject.loopback_lines(mended, ["head"])
    assert subject.with_address(mended, "10.0.0.1", ["head"]) == mended
    assert others(mended) == others("".join(words))
