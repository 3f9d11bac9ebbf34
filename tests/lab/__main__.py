"""The lab's commands: `make cluster`, `portal`, `images` and `clean`, and each scenario's create and destroy."""

import argparse
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import yaml

from . import openpbs
from .emulated import lab_named
from .hosts import CHECKOUT, CHECKOUT_LABEL, Lab, remove_labelled
from .image import AVAILABLE, ensure_image, ensure_layered_image

DEMO_INVENTORY = CHECKOUT / "inventories" / "lab"
# In the order in which they build on each other. A scenario builds any other one itself, while the rest go on.
SHARED_LAYERS = (["login"], ["node", "head"])


def cluster(nodes, has_portal=False):
    login, compute = (["portal", "apps"], ["apps"]) if has_portal else ([], [])
    lab = Lab("lab")
    hosts = {
        "head": {"groups": ["slurm_controller", "slurm_database", "slurm_rest"]},
        "login1": {"groups": ["slurm_login", *login], "shared": "/home"},
        **{
            f"c{number:02}": {"groups": ["slurm_compute", *compute], "shared": "/home"}
            for number in range(1, nodes + 1)
        },
    }
    lab.add("trixie", hosts)
    shutil.copy(lab.inventory, DEMO_INVENTORY / "hosts.yml")
    if subprocess.run(["ansible-playbook", "-i", DEMO_INVENTORY, "site.yml"], cwd=CHECKOUT, check=False).returncode:
        sys.exit("site.yml failed. The lab is still up, for a look.")
    print(f"Log in with: ssh -F {os.path.relpath(lab.ssh_config)} researcher@login1")
    job = f"srun -N{min(nodes, 2)} hostname"
    ran = lab.ssh("login1", job, user="researcher")
    if ran.returncode:
        sys.exit(f"{job} failed: {ran.stderr}")
    accounting = "sacct --allocations --format=JobID,JobName,User,NodeList,State"
    for _attempt in range(30):
        recorded = lab.ssh("login1", accounting, user="researcher").stdout
        if recorded.rstrip().endswith("COMPLETED"):
            break
        time.sleep(1)
    else:
        sys.exit(f"sacct does not show the job as completed:\n{recorded}")
    print(f"\nresearcher@login1$ {accounting}\n{recorded}\nresearcher@login1$ {job}\n{ran.stdout}", end="")


def portal(nodes):
    """The lab's network has no way in, so a tunnel brings the portal to loopback. It ends with the lab."""
    cluster(nodes, has_portal=True)
    lab, password = Lab("lab"), secrets.token_urlsafe(9)
    ssh = ["ssh", "-F", lab.ssh_config, "admin@login1"]
    subprocess.run([*ssh, "sudo chpasswd"], input=f"researcher:{password}", text=True, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    tunnel = ["-fN", "-oExitOnForwardFailure=yes", "-oServerAliveInterval=30", f"-L127.0.0.1:{port}:localhost:443"]
    subprocess.run([*ssh, *tunnel], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    print(f"\nOpen https://127.0.0.1:{port} and log in as researcher with the password {password}")
    print("In a link from `muster portal login`, put that address in place of https://login1.")
    print("Your browser will warn once, since it does not know the lab's own certificate authority.")


def create(scenario):
    described = yaml.safe_load((scenario / "hosts.yml").read_text())
    more_packages = openpbs.dependencies() if scenario.name in ("pbs", "autoscale") else ()
    lab_named(scenario.name).add(described["suite"], described["hosts"], more_packages)


def images(suites):
    with ThreadPoolExecutor() as pool:
        bare = dict(zip(suites, pool.map(ensure_image, suites)))
        for kinds in SHARED_LAYERS if "trixie" in bare else ():
            list(pool.map(partial(ensure_layered_image, bare["trixie"]), kinds))


def clean():
    if shutil.which("podman"):
        remove_labelled(CHECKOUT_LABEL)
    lab_named("vm").destroy()
    shutil.rmtree(CHECKOUT / ".lab", ignore_errors=True)
    (DEMO_INVENTORY / "hosts.yml").unlink(missing_ok=True)


def main():
    parser = argparse.ArgumentParser(prog="lab", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run in (cluster, portal):
        command = commands.add_parser(run.__name__)
        command.add_argument("nodes", type=int, choices=range(1, 200), metavar="NODES")
        command.set_defaults(run=run)
    for name, run in (("create", create), ("destroy", lambda scenario: lab_named(scenario.name).destroy())):
        command = commands.add_parser(name)
        command.add_argument("scenario", type=Path)
        command.set_defaults(run=run)
    command = commands.add_parser("images")
    command.add_argument("suites", nargs="+", choices=AVAILABLE)
    command.set_defaults(run=images)
    commands.add_parser("clean").set_defaults(run=clean)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


main()
