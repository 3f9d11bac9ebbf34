"""What crosses a lab host's network interface. The host needs `firewall: true`, which lets it capture."""

from contextlib import contextmanager

from .cluster import eventually

_MARK = "this-was-sent-in-the-clear"


@contextmanager
def recorded(cluster, host, ports, sender, open_port):
    """Gives a list, which has the printable text of all packets on those ports once the block has ended.

    `sender` first says something in the clear to `open_port`, so that a recording of nothing cannot pass.
    """
    cluster.root(host, "command -v tcpdump || { apt-get update -qq && apt-get install -qq tcpdump; }")
    wanted = " or ".join(f"portrange {each}" if "-" in str(each) else f"port {each}" for each in ports)
    cluster.root(host, f"systemd-run --unit=wire tcpdump -i eth0 -U --immediate-mode -Z root -w /root/wire {wanted}")
    say = f"python3 -c \"import socket; socket.create_connection(('{host}', {open_port})).send(b'{_MARK}')\""
    eventually(lambda: cluster.root(sender, say) or _MARK in _text(cluster, host))
    seen = []
    try:
        yield seen
    finally:
        cluster.root(host, "systemctl stop wire")
    assert int(cluster.root(host, "stat --format=%s /root/wire")) > 20000
    seen.append(_text(cluster, host))


def _text(cluster, host):
    return cluster.root(host, "tr -cd '[:print:]' < /root/wire")
