"""CycleCloud clusters whose VMs are containers, which boot from what site.yml made of an image host."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy

from stand_ins.cyclecloud import Cloud, listen

from .azure import default_name, install_agents, start_dns
from .certificates import issue
from .cluster import Run
from .openpbs import offer_pbs
from .podman import podman

PASSWORD = "the fleet's s3cret"
AZURE_DNS = {"cyclecloud": {"hosts": {"standalone_dns": {"enabled": False}}}}
CONFIGURATIONS = {
    "slurm": {"slurm": {"role": "execute", "node_prefix": "Lab_", "hpc": False, "default_partition": True}},
    "gridengine": {"run_list": ["role[sge_execute_role]"]},
    "pbs": {"run_list": ["role[pbspro_execute_role]"]},
}


class Fleet:
    def __init__(self, cluster, scheduler, hosts, addresses, certificates):
        self.cluster, self.scheduler = cluster, scheduler
        self.head, self.builder = hosts
        arrays = {"htc": {"Configuration": {**AZURE_DNS, **deepcopy(CONFIGURATIONS[scheduler])}, "maxCount": 2}}
        arrays["login"] = {"Configuration": {"autoscale": {"enabled": False}}}
        self.cloud = Cloud(scheduler, arrays, PASSWORD, addresses)
        self.ca_path, certificate = certificates
        self.cloud.add("login-1", "login")
        self.server = listen(self.cloud, certificate, str(cluster.lab.subnet[1]))
        self.url = f"https://{self.server.server_address[0]}:{self.server.server_port}"
        self.image, self.running, self.booted = None, {}, 0

    def root(self, command):
        return self.cluster.root(self.head, command)

    def user(self, command):
        return self.cluster.user(f"PATH=$PATH:/opt/pbs/bin; {command}", name=self.head)

    def scale(self, arguments):
        return json.loads(self.root(f"muster scale {arguments}"))

    def on_vm(self, name, command, user="root"):
        container = self.cluster.lab.container(f"vm-{self.cloud.nodes[name]['NodeId']}")
        return podman("exec", "--user", user, container, "sh", "-c", command)

    @property
    def vms(self):
        with self.cloud.lock:
            return {name: dict(node) for name, node in self.cloud.nodes.items() if node["Template"] != "login"}

    def follow_the_cloud(self):
        started = (node for node in self.vms.values() if node["TargetState"] == "Started")
        wanted = {node["NodeId"]: node for node in started if not node["_unserved"]}
        for node_id in self.running.keys() - wanted.keys():
            podman("rm", "--force", "--time", "0", self.cluster.lab.container(f"vm-{node_id}"))
            address = self.running.pop(node_id)
            record = f"echo {address} {default_name(address)} > /var/lib/azure-names/{address}"
            self.cluster.root("azure", f"{record}; systemctl kill --signal=HUP --kill-whom=all azure-dns")
        for node_id in wanted.keys() - self.running.keys():
            self._boot(wanted[node_id])

    def _boot(self, node):
        own = {**node["Configuration"], "ipaddress": node["PrivateIp"]}
        own["cyclecloud"] = {
            **own["cyclecloud"],
            "config": {"web_server": self.url, "username": "muster", "password": PASSWORD},
            "cluster": {"name": self.scheduler},
            "node": {"name": node["Name"], "id": node["NodeId"]},
        }
        files = self.cluster.folder / node["NodeId"]
        resolver = f"search cloud.internal\nnameserver {self.cluster.lab.hosts['azure']['address']}\n"
        for path, text in {"opt/cycle/jetpack/config/node.json": json.dumps(own), "etc/resolv.conf": resolver}.items():
            (files / path).parent.mkdir(parents=True)
            (files / path).write_text(text)
        host = {"address": node["PrivateIp"], "hostname": default_name(node["PrivateIp"]).lower()}
        self.cluster.lab.start_vm(
            f"vm-{node['NodeId']}", self.image, {**host, "renamable": self.scheduler == "slurm"}, files
        )
        self.running[node["NodeId"]] = node["PrivateIp"]
        self.booted += 1


class Azure:
    def __init__(self, cluster, hosts):
        self.cluster, lab = cluster, cluster.lab
        addresses, certificates = lab.free_addresses()[:60], issue(cluster.folder, str(lab.subnet[1]))
        self.fleets = {
            name: Fleet(cluster, name, hosts[name], addresses[at::3], certificates) for at, name in enumerate(hosts)
        }
        start_dns(cluster, addresses)
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._prepare, self.fleets.values()))
        cluster.variables |= {
            **(offer_pbs(cluster, list(hosts["pbs"])) if "pbs" in hosts else {}),
            "autoscale_username": "muster",
            "autoscale_password": PASSWORD,
            "autoscale_ca_path": "/etc/cloud-ca.pem",
            "autoscale_interval": 4,
            "autoscale_idle_timeout": 8,
            "autoscale_capacity_backoff": 5,
            # Else a requeued job waits for two minutes.
            "slurm_conf": {"AuthInfo": "cred_expire=15", "SlurmctldParameters": "power_save_interval=2"},
        }

    def _prepare(self, fleet):
        cluster, dns = self.cluster, self.cluster.lab.hosts["azure"]["address"]
        cluster.put(fleet.head, "/etc/cloud-ca.pem", fleet.ca_path.read_text())
        backups = cluster.hosts_in("slurm_controller")[1:] if fleet.scheduler == "slurm" else []
        for host in (fleet.head, fleet.builder, *backups):
            cluster.put(host, "/etc/resolv.conf", f"search cloud.internal\nnameserver {dns}\n")
        if fleet.scheduler == "slurm":
            install_agents(cluster, fleet.builder, fleet.ca_path)
            # A container has its host's boot time, which slurmctld would take for a VM that has not restarted.
            cluster.put(fleet.builder, "/etc/default/slurmd", "SLURMD_OPTIONS=-b\n")
            cluster.put(fleet.builder, "/etc/apt/apt.conf.d/lab", 'DPkg::Options {"--force-confold";};\n')

    def site(self, *arguments, **variables):
        return self.cluster.site(*arguments, host_variables=self._own_variables(), variables=variables)

    def playbook(self, name, *arguments):
        inventory = self.cluster.inventory(host_variables=self._own_variables())
        return Run.of(["ansible-playbook", *inventory, f"playbooks/{name}.yml", *arguments])

    def _own_variables(self):
        own = {}
        for name, fleet in self.fleets.items():
            own[fleet.head] = {"autoscale_url": fleet.url, "autoscale_cluster": name}
            own[fleet.builder] = {"autoscale_scheduler": name}
        return own


@contextmanager
def running_azure(cluster, hosts):
    """`hosts` has the head and the image host of each scheduler."""
    azure, over = Azure(cluster, hosts), threading.Event()

    def follow(fleet):
        while not over.wait(0.5):
            fleet.follow_the_cloud()

    with ThreadPoolExecutor() as pool:
        followers = [pool.submit(follow, fleet) for fleet in azure.fleets.values()]
        try:
            yield azure
        finally:
            over.set()
    for each in followers:
        each.result()
