"""Stands in for Azure's DHCP: tells a real dnsmasq, some seconds late, the name that each VM publishes."""

import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

NAMES = Path("/var/lib/azure-names")
DELAY_SECONDS = 3


def main(own_address, *vm_addresses):
    NAMES.mkdir(exist_ok=True)
    for address in vm_addresses:
        (NAMES / address).write_text(f"{address} ip-{socket.inet_aton(address).hex().upper()}\n")
    options = ["--no-resolv", "--no-hosts", "--local=/#/", "--domain=cloud.internal", "--expand-hosts"]
    listening = ["--bind-interfaces", f"--listen-address={own_address}"]
    command = ["dnsmasq", "--keep-in-foreground", *options, *listening, f"--addn-hosts={NAMES}"]

    # A test may send this to the whole service, for dnsmasq.
    signal.signal(signal.SIGHUP, lambda *caught: None)
    with subprocess.Popen(command) as dnsmasq, socket.socket(type=socket.SOCK_DGRAM) as channel:

        def learn(name, address):
            (NAMES / address).write_text(f"{address} {name}\n")
            dnsmasq.send_signal(signal.SIGHUP)

        channel.bind((own_address, 6767))
        while True:
            name, sender = channel.recvfrom(256)
            threading.Timer(DELAY_SECONDS, learn, (name.decode(), sender[0])).start()


main(*sys.argv[1:])
