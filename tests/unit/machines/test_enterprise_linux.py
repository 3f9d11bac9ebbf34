"""What Enterprise Linux needs beyond Debian: a line in chrony's own file, and SELinux's booleans."""

from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Attachment, Machine
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources import selinux
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.base import Comparison
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.system import Command
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base import stages
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.spec import BaseHost, Machines
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry import prometheus
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.spec import Monitor
from ansible_collections.muster.hpc.plugins.module_utils._host.packages import Distribution
from stand_ins.machine import InstantClock, ScriptedRunner

BOOLEAN = "grafana_can_tcp_connect_prometheus_port"
MONITOR = Monitor(Attachment(""), "", True, "127.0.0.1:9090", 30, 30, [])


def machine_of(distribution):
    machine = Machine(ScriptedRunner(systemctl=lambda *asked: "ActiveState=inactive\nSubState=dead\n"), InstantClock())
    machine.distribution = distribution
    return machine


def time_resources(distribution, tmp_path, monkeypatch):
    (tmp_path / "muster.conf").touch()
    monkeypatch.setattr(stages, "_CHRONY_CONF", tmp_path / "muster.conf")
    monkeypatch.setattr(stages, "_EL_CHRONY_CONF", str(tmp_path / "chrony.conf"))
    monkeypatch.setattr(stages, "_may_set_the_clock", lambda: True)
    host = BaseHost("c01", keeps_time=True, time_host="head")
    contents = stages.MachinePlan(Machines(Attachment(""), "head"), host, machine_of(distribution)).contents()
    return next(each.resources for each in contents if each.stage == stages.DAEMONS)


def test_chronys_own_file_includes_ours_and_keeps_the_packages_lines(tmp_path, monkeypatch):
    rocky, conf = Distribution("rocky", 9, "dnf"), tmp_path / "chrony.conf"
    conf.write_text("driftfile /var/lib/chrony/drift\n")
    block, service = time_resources(rocky, tmp_path, monkeypatch)

    block.apply(Comparison(machine_of(rocky)))

    lines = [line for line in conf.read_text().splitlines() if not line.startswith("#")]
    assert lines == [f"include {tmp_path}/muster.conf", "driftfile /var/lib/chrony/drift"]
    assert (service.name, str(conf) in service.reads) == ("chronyd", True)
    assert block.compare(Comparison(machine_of(rocky))) is None


def test_debians_chrony_reads_the_folder_by_itself(tmp_path, monkeypatch):
    (service,) = time_resources(Distribution("debian", 13, "apt"), tmp_path, monkeypatch)
    assert service.name == "chrony"


@pytest.mark.parametrize(
    ("enforce", "boolean", "own_prometheus", "is_due"),
    [
        ("1", "0 0", True, True),
        ("1", "1 1", True, False),
        ("1", None, True, False),
        ("0", "0 0", True, False),
        ("1", "0 0", False, False),
    ],
)
def test_grafana_may_reach_prometheus_under_selinux(enforce, boolean, own_prometheus, is_due, tmp_path, monkeypatch):
    (tmp_path / "booleans").mkdir()
    (tmp_path / "enforce").write_text(enforce)
    if boolean:
        (tmp_path / "booleans" / BOOLEAN).write_text(boolean)
    monkeypatch.setattr(selinux, "SELINUX", tmp_path)
    monkeypatch.setattr(prometheus, "GRAFANA_PROVISIONING", str(tmp_path))
    monitor, machine = replace(MONITOR, prometheus=own_prometheus), machine_of(Distribution("rocky", 9, "dnf"))

    commands = [each.argv for each in prometheus.grafana_resources(monitor, machine) if isinstance(each, Command)]

    assert commands == ([["setsebool", "-P", BOOLEAN, "on"]] if is_due else [])
