"""One lab: an internal network, its containers, and the inventory and SSH settings that reach them."""

import hashlib
import ipaddress
import json
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import yaml

from . import enterprise
from .image import ensure_image, ensure_layered_image
from .podman import LIMITS, podman

CHECKOUT = Path(__file__).resolve().parents[2]
CHECKOUT_ID = hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:8]
CHECKOUT_LABEL = f"muster.checkout={CHECKOUT_ID}"
BOOT_SECONDS = 120


def remove_labelled(label):
    for kind, listing, removal in (
        ("container", ["--all"], ["--force", "--time", "0"]),
        ("image", [], []),
        ("volume", [], []),
        ("network", [], []),
    ):
        ours = podman(kind, "ls", *listing, "--quiet", "--filter", f"label={label}").split()
        if ours:
            podman(kind, "rm", *removal, *ours)


class Lab:
    # Containers cannot write to the cgroup controllers.
    confines = False

    def __init__(self, name):
        self.id = f"muster-{CHECKOUT_ID}-{name.replace('_', '-')}"
        self.folder = CHECKOUT / ".lab" / name
        self.ssh_config = self.folder / "ssh_config"
        self.inventory = self.folder / "hosts.yml"
        self._state = self.folder / "hosts.json"
        self._labels = ["--label", CHECKOUT_LABEL, "--label", f"muster.lab={self.id}"]

    @property
    def hosts(self):
        return json.loads(self._state.read_text()) if self._state.exists() else {}

    @property
    def subnet(self):
        """The lab's network, whose first address is that of this machine."""
        return ipaddress.ip_network(json.loads(podman("network", "inspect", self.id))[0]["subnets"][0]["subnet"])

    def container(self, host):
        return f"{self.id}-{host}"

    def add(self, suite, wanted, more_packages=()):
        """Starts the hosts of `wanted`, by name.

        Each has `groups`, and may have `hostname`, `suite`, `shared`, `renamable`, `firewall`, `preinstalled` and
        `enterprise`.
        """
        self._prepare()
        hosts = self.hosts
        free = iter(self.free_addresses())
        existing = podman("ps", "--all", "--format", "{{.Names}}", "--filter", f"label=muster.lab={self.id}").split()
        for name, host in wanted.items():
            hosts[name] = {**(hosts.get(name) or {"address": next(free)}), **host}
            if self.container(name) not in existing:
                self._create(name, hosts[name], host.get("suite", suite), more_packages)
        self._describe(hosts)
        self.boot(*wanted)

    def free_addresses(self):
        """The unused addresses, in the order in which new hosts get them."""
        subnet = self.subnet
        taken = {host["address"] for host in self.hosts.values()}
        return [address for address in map(str, list(subnet.hosts())[9:]) if address not in taken]

    def boot(self, *hosts):
        podman("start", *map(self.container, hosts))
        self._await_ssh(hosts, BOOT_SECONDS)

    def _await_ssh(self, hosts, seconds):
        deadline = time.monotonic() + seconds
        for host in hosts:
            while (answer := self.ssh(host, "true")).returncode:
                if time.monotonic() > deadline:
                    raise RuntimeError(f"{host} gave no SSH login within {seconds} s: {answer.stderr}")
                time.sleep(0.5)

    def halt(self, *hosts):
        podman("stop", "--time", "30", *map(self.container, hosts))

    def discard(self, *hosts):
        podman("rm", "--force", "--time", "0", *map(self.container, hosts))
        self._describe({name: host for name, host in self.hosts.items() if name not in hosts})

    def reinstall(self, suite, host):
        """The host comes back as its image has it, with its address and its place in the inventory."""
        podman("rm", "--force", "--time", "0", self.container(host))
        self.add(suite, {host: {}})

    def capture(self, host):
        """Makes an image of that host, and returns its name."""
        image = f"localhost/{self.container(host)}"
        podman("commit", "--quiet", self.container(host), image)
        return image

    def start_vm(self, name, image, host, files):
        """Starts a captured image as a host of no inventory. `files` is a folder that is laid over its root."""
        self._create_container(name, host, image, "--dns=none")
        podman("cp", f"{files}/.", f"{self.container(name)}:/")
        podman("start", self.container(name))

    def is_running(self, host):
        return podman("inspect", "--format", "{{.State.Running}}", self.container(host)).strip() == "true"

    def destroy(self):
        remove_labelled(f"muster.lab={self.id}")
        shutil.rmtree(self.folder, ignore_errors=True)

    def ssh(self, host, command, user="admin", *options):  # pylint: disable=keyword-arg-before-vararg
        ssh = ["ssh", "-F", str(self.ssh_config), *options, f"{user}@{host}", command]
        return subprocess.run(ssh, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600, check=False)

    def _make_key(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / "key").exists():
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / "key"], check=True)

    def _prepare(self):
        self._make_key()
        if not podman("network", "ls", "--quiet", "--filter", f"label=muster.lab={self.id}"):
            podman("network", "create", "--internal", *self._labels, self.id)
            podman("volume", "create", *self._labels, self.id)

    def _create_container(self, name, host, image, *options):
        shared = ["--volume", f"{self.id}:{host['shared']}"] if "shared" in host else []
        renamable = ["--cap-add", "SYS_ADMIN"] if host.get("renamable") else []
        # For a firewall in the container's own network namespace.
        firewall = ["--cap-add", "NET_ADMIN,NET_RAW"] if host.get("firewall") else []
        podman(
            *("create", "--tty", "--systemd=always", "--name", self.container(name), *self._labels, *shared),
            *("--hostname", host.get("hostname", name), "--network", self.id, "--network-alias", name),
            *("--ip", host["address"], "--no-hosts", *renamable, *firewall),
            *(*LIMITS, *options, image),
        )

    def _create(self, name, host, suite, more_packages):
        image = ensure_image(suite, more_packages)
        if host.get("enterprise"):
            image = enterprise.ensure_image(image)
        if "preinstalled" in host:
            image = ensure_layered_image(image, host["preinstalled"])
        self._create_container(name, host, image)
        podman("cp", str(self.folder / "key.pub"), f"{self.container(name)}:/etc/ssh/lab_key.pub")

    def _describe(self, hosts):
        self._state.write_text(json.dumps(hosts))
        aliases = "".join(
            f"Host {name} {name}.{self.id}\n  HostName {'127.0.0.1' if 'ssh_port' in host else host['address']}\n"
            f"  Port {host.get('ssh_port', 22)}\n"
            for name, host in hosts.items()
        )
        self.ssh_config.write_text(
            f'{aliases}Host *\n  User admin\n  IdentityFile "{str(self.folder / "key").replace("%", "%%")}"\n'
            "  IdentitiesOnly yes\n  BatchMode yes\n  StrictHostKeyChecking no\n  UserKnownHostsFile /dev/null\n"
            "  LogLevel ERROR\n  ConnectTimeout 30\n  ServerAliveInterval 30\n"
            # The default takes five times the work, and the tests log in thousands of times.
            "  KexAlgorithms curve25519-sha256\n"
        )
        groups = {}
        for name, host in hosts.items():
            for group in host["groups"]:
                groups.setdefault(group, {"hosts": {}})["hosts"][name] = None
        addresses = {name: {"hostname_address": host["address"]} for name, host in hosts.items()}
        variables = {
            # A name built from inventory_hostname is what sends a careless delegated task to the wrong host.
            "ansible_host": f"{{{{ inventory_hostname }}}}.{self.id}",
            "ansible_ssh_common_args": f"-F {shlex.quote(str(self.ssh_config))}",
            "ansible_user": "admin",
            "ansible_python_interpreter": "/usr/bin/python3",
            "slurm_confinement": self.confines,
        }
        self.inventory.write_text(
            yaml.safe_dump({"all": {"vars": variables, "children": groups, "hosts": addresses}}, sort_keys=False)
        )
