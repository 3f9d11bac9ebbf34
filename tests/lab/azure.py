"""What a lab needs to pass for an Azure network: its DNS on the host `azure`, and stand-ins for a VM's agents."""

import socket

AGENT_UNIT = """[Service]
ExecStartPre=-/bin/umount /etc/hostname
ExecStart=/usr/local/bin/stand-in-agent {}
[Install]
WantedBy=multi-user.target
"""


def default_name(address):
    return f"ip-{socket.inet_aton(address).hex().upper()}"


def start_dns(cluster, vm_addresses):
    """It also knows the lab's hosts that are no VMs."""
    hosts = cluster.lab.hosts
    fixed = "".join(
        f"{host['address']} {name}\n" for name, host in hosts.items() if host["address"] not in vm_addresses
    )
    cluster.put("azure", "/var/lib/azure-names/fixed", fixed)
    cluster.install_stand_in("azure", "azure_dns.py", "/usr/local/bin/stand-in-dns")
    cluster.root(
        "azure",
        f"""set -e; apt-get update -qq; apt-get install -qq dnsmasq-base
        systemd-run --unit=azure-dns stand-in-dns {hosts["azure"]["address"]} {" ".join(vm_addresses)}""",
    )


def install_agents(cluster, host, ca_path):
    cluster.put(host, "/etc/cloud-ca.pem", ca_path.read_text())
    cluster.put(host, "/etc/waagent.conf", "# Monitor host name changes.\nProvisioning.MonitorHostName=n\n")
    cluster.put(
        host, "/etc/systemd/system/walinuxagent.service", AGENT_UNIT.format(cluster.lab.hosts["azure"]["address"])
    )
    cluster.install_stand_in(host, "azure_agent.py", "/usr/local/bin/stand-in-agent")
    for program in ("bin/jetpack", "system/embedded/bin/python"):
        cluster.install_stand_in(host, "jetpack.py", f"/opt/cycle/jetpack/{program}")
    cluster.root(host, "systemctl enable walinuxagent")
