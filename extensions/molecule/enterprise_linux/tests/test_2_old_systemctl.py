"""Debian 11's real systemctl, which behaves as Ubuntu 22.04's, on hosts that are not in UTC."""

import pytest
from lab.other_suites import older_systemctl
from lab.podman import podman

ZONES = {"head": "Asia/Tokyo", "c02": "America/New_York"}
LIBRARIES = "dpkg --install /srv/packages/libgpg-error0_*.deb /srv/packages/libgcrypt20_*.deb"


@pytest.fixture(scope="module", autouse=True)
def older_hosts(cluster):
    for host, zone in ZONES.items():
        podman("cp", str(older_systemctl()), f"{cluster.lab.container(host)}:/root/systemctl")
        cluster.root(host, f"/root/systemctl --version || {LIBRARIES}")
        cluster.root(host, "mv /usr/bin/systemctl /root/systemctl.own && mv /root/systemctl /usr/bin/")
        cluster.root(host, f"ln -sf /usr/share/zoneinfo/{zone} /etc/localtime")
    yield
    for host in ZONES:
        cluster.root(host, "mv /root/systemctl.own /usr/bin/systemctl; ln -sf /usr/share/zoneinfo/UTC /etc/localtime")


def munge_pid(cluster, host):
    return cluster.root(host, "systemctl show --value --property=MainPID munge")


def test_a_rerun_restarts_nothing(cluster):
    shown = cluster.root("head", "systemctl show --timestamp=us+utc --property=ActiveEnterTimestamp munge")
    assert shown.endswith(" JST")
    # The key is then newer than the whole second that systemctl prints, as it is after a run that changed it.
    cluster.root(
        "c02", "sleep $(date +%N | awk '{print 1.05 - $1 / 1e9}'); touch /etc/munge/munge.key; systemctl restart munge"
    )
    started = cluster.start_times()

    assert cluster.site().succeeded().changed == set()
    assert cluster.start_times() == started


def test_a_file_that_is_newer_than_its_daemon_still_restarts_that_one(cluster):
    started, pid = cluster.start_times(), munge_pid(cluster, "c02")
    cluster.root("c02", "touch /etc/munge/munge.key")

    assert cluster.site("--limit=c02").succeeded().changed == {"c02"}

    assert munge_pid(cluster, "c02") != pid
    assert cluster.start_times()["head"] == started["head"]
    assert cluster.user("srun --nodelist=c02 hostname") == "c02"
