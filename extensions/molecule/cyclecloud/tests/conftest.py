"""A small Azure: one host with CycleCloud's stand-in and a real DNS server, and VMs with stand-ins for its agents."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from lab.azure import default_name, install_agents, start_dns
from lab.certificates import issue
from lab.cluster import Run, eventually

PASSWORD = "the cloud's s3cret"
VMS = ("vm1", "vm2", "vm3")
COMMON = {"cyclecloud": {"hosts": {"standalone_dns": {"enabled": False}}}}
SLURM = {"node_prefix": "lab-", "use_nodename_as_hostname": True, "accounting": {"password": "accounting s3cret"}}


class Azure:
    def __init__(self, cluster):
        self.cluster, self.address = cluster, cluster.lab.hosts["azure"]["address"]
        self.ca_path, self.certificate = issue(cluster.folder, self.address)
        self.url = f"https://{self.address}:9443"
        login = {
            "URL": self.url,
            "USERNAME": "muster",
            "PASSWORD": PASSWORD,
            "CLUSTER": "my lab",
            "CA_PATH": str(self.ca_path),
        }
        self.environment = {f"CYCLECLOUD_{name}": value for name, value in login.items()}
        self.source = cluster.folder / "lab.cyclecloud.yml"
        self.source.write_text("plugin: muster.hpc.cyclecloud\n")
        variables = yaml.safe_load(cluster.lab.inventory.read_text())["all"]["vars"]
        del variables["ansible_host"]
        (cluster.folder / "group_vars").mkdir()
        (cluster.folder / "group_vars/all.yml").write_text(
            yaml.safe_dump({**variables, "hostname_republish_after": 10})
        )

    def start(self):
        cluster = self.cluster
        addresses = cluster.lab.free_addresses()[: len(VMS)]
        names = map(default_name, addresses)
        cluster.lab.add(
            "trixie", {vm: {"groups": [], "hostname": name, "renamable": True} for vm, name in zip(VMS, names)}
        )
        arrays = {
            array: {"Configuration": {**COMMON, "slurm": {**SLURM, "role": role}}}
            for array, role in (("scheduler", "scheduler"), ("Big_HPC", "execute"))
        }
        cloud = {"name": "my lab", "arrays": arrays, "password": PASSWORD, "addresses": addresses}
        cluster.put("azure", "/etc/cloud.json", json.dumps({"cloud": cloud, "boot_seconds": 2, "hostname_seconds": 2}))
        cluster.put("azure", "/etc/cloud.pem", self.certificate.read_text())
        start_dns(cluster, addresses)
        cluster.install_stand_in("azure", "cyclecloud.py", "/usr/local/bin/stand-in-cyclecloud")
        cluster.root("azure", f"systemd-run stand-in-cyclecloud /etc/cloud.json /etc/cloud.pem {self.address}")
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._prepare_image, VMS))
        eventually(lambda: cluster.host("azure").socket(f"tcp://{self.address}:9443").is_listening)

    def _prepare_image(self, vm):
        cluster, jetpack = self.cluster, "/opt/cycle/jetpack"
        login = {"web_server": f"{self.url}/", "username": "muster", "password": PASSWORD}
        own = {
            "cyclecloud": {"config": login, "cluster": {"name": "my lab"}},
            "ipaddress": cluster.lab.hosts[vm]["address"],
        }
        cluster.put(vm, f"{jetpack}/config/node.json", json.dumps(own))
        shown = re.search(r"(?s)-+BEGIN CERTIFICATE.*?END CERTIFICATE-+", self.certificate.read_text())[0]
        newer = {"url": self.url, "username": "muster", "password": PASSWORD, "cluster": "my lab", "certificate": shown}
        cluster.put(vm, f"{jetpack}/config/connection.json", json.dumps(newer))
        cluster.put(vm, "/etc/resolv.conf", f"search cloud.internal\nnameserver {self.address}\n")
        install_agents(cluster, vm, self.ca_path)
        cluster.root(vm, "systemctl start walinuxagent")

    def site(self, *arguments):
        return Run.of(["ansible-playbook", "-i", self.source, "site.yml", *arguments], **self.environment)

    def play(self, host, tasks, *arguments):
        playbook = self.cluster.write(
            [{"hosts": host, "gather_facts": False, "become": host != "localhost", "tasks": tasks}]
        )
        return Run.of(["ansible-playbook", "-i", self.source, playbook, *arguments], **self.environment)


@pytest.fixture(scope="session", name="azure")
def started_azure(cluster):
    azure = Azure(cluster)
    azure.start()
    return azure
