"""The commands by which an admin starts, keeps, restarts and stops nodes, on real Slurm and Grid Engine."""

import math
from concurrent.futures import ThreadPoolExecutor

from lab.cluster import eventually

JOB = "sh -c 'touch /tmp/started; until [ -e /tmp/finish ]; do sleep 0.5; done'"
SETTINGS = "/etc/muster/autoscale/autoscale.json"


def restart(fleet, command, boot):
    """Runs the command, and `boot` once CycleCloud has the order."""
    orders = len(fleet.cloud.operations)
    with ThreadPoolExecutor() as pool:
        done = pool.submit(fleet.root, f"muster scale {command} --timeout 90")
        eventually(lambda: len(fleet.cloud.operations) > orders or done.done())
        boot()
        assert "up again" in done.result()


def on_slurm(fleet):
    name, listed = "lab-htc-2", "--node-list lab-htc-2"
    fleet.root("systemctl start muster-autoscale.timer muster-keys")

    def state():
        """Without the ! of a power-down that is due."""
        return fleet.root(f"sinfo --noheader --nodes={name} --partition=htc --format=%T").rstrip("!")

    def boot():
        assert state() == "drained"
        fleet.on_vm(name, "systemctl restart slurmd")

    assert "PartitionName=htc Nodes=lab-htc-[1-2]" in fleet.root("muster scale partitions")
    assert "lab-htc-[1-2]" in fleet.root("muster scale topology")
    fleet.root(f"muster scale keep_alive {listed} && muster scale resume {listed}")
    fleet.root(f"muster scale wait_for_resume {listed} --timeout 180")
    assert (state(), fleet.scale(f"accounting_info --node-name {name}")[0]["cpus"]) == ("idle", 2)
    restart(fleet, f"restart {listed}", boot)
    fleet.user(f'sbatch --partition=htc --nodelist={name} --output=/dev/null --wrap "{JOB}"')
    eventually(lambda: fleet.on_vm(name, "ls /tmp/started; true"))
    assert "is kept alive" in fleet.root(f"! muster scale suspend {listed} 2>&1")
    fleet.root(f"muster scale keep_alive -r {listed} && muster scale suspend {listed}")
    assert "it has job" in fleet.root(f"! muster scale reimage {listed} 2>&1")
    fleet.root("muster scale autoscale")
    assert (state(), fleet.root(f"squeue --noheader --nodelist={name} --format=%T")) == ("draining", "RUNNING")
    fleet.on_vm(name, "touch /tmp/finish")
    eventually(lambda: name not in fleet.vms and state() == "idle~", 90)
    fleet.root("systemctl stop muster-autoscale.timer")


def on_gridengine(fleet):
    # The role may have left the settings in shadow mode.
    fleet.root(f"rm -f /etc/cron.d/azge; qdel -u '*'; sed -i 's/\"read_only\": true/\"read_only\": false/' {SETTINGS}")
    (made,) = fleet.scale("create_nodes --keep-alive --nodearray htc -o name -F json")
    name = made["name"]

    def state():
        return fleet.scale(f"nodes -C node.name={name} -o scheduler_state -F json")[0]["scheduler_state"]

    def boot():
        assert state() == "drained"
        fleet.cloud.boot_failures[name] = ("restarting", math.inf)
        # However slow the machine is, the command is to see the VM away.
        asked = len(fleet.cloud.requests)
        eventually(lambda: sum(path.endswith("/nodes") for method, path, query in fleet.cloud.requests[asked:]) > 1)
        del fleet.cloud.boot_failures[name]

    eventually(lambda: fleet.root("muster scale autoscale") or state() == "online", 180)
    restart(fleet, f"restart_nodes -N {name}", boot)
    assert state() == "online"


def test_nodes_are_started_kept_restarted_and_stopped_by_hand_and_no_job_ends(azure):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(on_slurm, azure.fleets["slurm"]), pool.submit(on_gridengine, azure.fleets["gridengine"])]
    for each in runs:
        each.result()
