"""From zero nodes to jobs and back, with nobody running Ansible."""

import re
from concurrent.futures import ThreadPoolExecutor

from lab.cluster import eventually

JOB = "sh -c 'touch /tmp/started; until [ -e /tmp/finish ]; do sleep 0.5; done'"
SUBMIT = {
    "slurm": f'sbatch --parsable --cpus-per-task=2 --output=/dev/null --wrap "{JOB}"',
    "gridengine": f"qsub -terse -q all.q -l disk=3G -b y -shell n -o /dev/null -j y {JOB}",
    "pbs": f"qsub -l select=1:ncpus=2 -- {JOB}",
}
NODES = {
    "slurm": "sinfo -h -N -o '%N %T' | grep -v 'idle~'",
    "gridengine": "qconf -sel | grep -v ghead",
    "pbs": "/opt/pbs/bin/pbsnodes -av -F json",
}
SETTINGS = {
    "gridengine_complexes": {
        "disk": {"type": "MEMORY", "consumable": True},
        "licence": {"type": "INT", "consumable": True},
    },
    "autoscale_settings": {
        "default_resources": [{"select": {"node.nodearray": "htc"}, "name": "disk", "value": "size::4g"}],
        # As in azge's stock file. It must not keep the VMs of an MPI job from starting.
        "gridengine": {"default_hostgroups": [{"select": {"node.colocated": False}, "hostgroups": ["@allhosts"]}]},
    },
}


def busy_vms(fleet):
    up = [name for name, vm in fleet.vms.items() if vm["NodeId"] in fleet.running]
    return [name for name in up if fleet.on_vm(name, "ls /tmp/started; true")]


def comes_to_zero(fleet):
    eventually(
        lambda: not fleet.vms and not fleet.running and not fleet.root(f"{NODES[fleet.scheduler]} 2>/dev/null; true"),
        180,
    )


def test_site_yml_prepares_heads_and_images_without_a_secret_and_a_second_run_changes_nothing(azure, cluster):
    cluster.variables |= SETTINGS
    run = azure.site("-vvv").succeeded()
    assert azure.site().succeeded().changed == set()
    slurm = azure.fleets["slurm"]
    assert slurm.root("sinfo -hp htc --format='%P %N %T %c %m %f'") == "htc* lab-htc-[1-2] idle~ 2 3072 cloud"
    assert "fleet's s3cret" not in run.output
    for fleet in azure.fleets.values():
        assert (
            cluster.root(fleet.builder, "grep -rlE 's3cret|PRIVATE KEY' /etc/muster /etc/slurm; ls /etc/munge; true")
            == ""
        )
        assert fleet.root("grep -rl s3cret /etc/muster | xargs stat --format='%a %U'") == "600 root"
        fleet.image = cluster.lab.capture(fleet.builder)


def test_three_jobs_start_the_two_nodes_that_the_array_allows_and_all_go_when_they_are_done(azure):
    def there_and_back(fleet):
        first, _second, third = (fleet.user(SUBMIT[fleet.scheduler]) for _job in range(3))
        eventually(lambda: len(busy_vms(fleet)) == 2, 240)
        assert "2 nodes of the node array htc" in fleet.root(f"muster scale analyze --job-id {third}")
        rows = fleet.scale("nodes -C node.nodearray=htc -o name,job_ids -F json")
        assert (len(rows), first in str(rows)) == (2, True)
        if fleet.scheduler == "slurm":
            keeps_its_secrets(fleet, "lab-htc-1")
        for name in busy_vms(fleet):
            fleet.on_vm(name, "touch /tmp/finish")
        comes_to_zero(fleet)
        assert (fleet.booted, fleet.cloud.nodes["login-1"]["TargetState"]) == (2, "Started")
        assert fleet.scale("jobs") == []

    with ThreadPoolExecutor() as pool:
        list(pool.map(there_and_back, azure.fleets.values()))


def keeps_its_secrets(fleet, name):
    assert fleet.on_vm(name, "hostname") == name
    assert (
        fleet.root(f"scontrol show node {name} | grep -o 'NodeAddr=[^ ]*'")
        == f"NodeAddr={fleet.vms[name]['PrivateIp']}"
    )
    read = "cat /etc/munge/munge.key /opt/cycle/jetpack/config/node.json 2>&1; true"
    assert fleet.on_vm(name, read, user="researcher").count("Permission denied") == 2
    ask = (
        "import http.client, json, ssl, sys; c = http.client.HTTPSConnection('shead', 6821, source_address=('', {}), "
        "context=ssl._create_unverified_context()); c.request('POST', '/join', sys.argv[1]); "
        "print(c.getresponse().read())"
    )
    for port, node, password, answer in (
        (0, name, "the fleet\\u0027s s3cret", "Error"),
        (700, name, "guessed", "refused the password"),
        (701, "lab-htc-2", "the fleet\\u0027s s3cret", "no cloud node lab-htc-2 at"),
    ):
        body = f'{{"name": "{node}", "username": "muster", "password": "{password}"}}'
        said = fleet.on_vm(name, f"python3 -c \"{ask.format(port)}\" '{body}' 2>&1; true")
        assert answer in said
        assert "munge" not in said


def test_an_mpi_job_starts_its_vms_and_slurms_backup_scales_with_the_primary_down(azure, cluster):
    # An idle autoscaler's cycles would take processor time from every other scenario.
    azure.fleets["pbs"].root("systemctl stop muster-autoscale.timer")
    with ThreadPoolExecutor() as pool:
        mpi = pool.submit(a_default_grid_engine_starts_two_vms_from_none, azure.fleets["gridengine"])
        the_backup_passes_over_a_size_that_azure_lacks_and_starts_dynamic_nodes(azure.fleets["slurm"], cluster)
    mpi.result()


def a_default_grid_engine_starts_two_vms_from_none(fleet):
    assert not fleet.vms
    script = "for host in $(cut -d' ' -f1 $PE_HOSTFILE); do qrsh -inherit $host touch /tmp/started; done\n"
    fleet.cluster.put("ghead", "/tmp/mpi.sh", f"#!/bin/sh\n{script}until [ -e /tmp/finish ]; do sleep 0.5; done\n")
    job = fleet.user("qsub -terse -q all.q -pe mpi 4 -o /dev/null -j y /tmp/mpi.sh")
    eventually(lambda: len(busy_vms(fleet)) == 2, 240)
    assert {vm["PlacementGroupId"] for vm in fleet.vms.values()} == {"allhosts"}
    fleet.user(f"qdel {job}")
    comes_to_zero(fleet)


def the_backup_passes_over_a_size_that_azure_lacks_and_starts_dynamic_nodes(fleet, cluster):
    assert cluster.root("sback", "muster scale autoscale && ! ls /var/lib/muster | grep autoscale") == ""
    fleet.root("scontrol create NodeName=d1 CPUs=2 Feature=dyn,Standard_D2s_V5 State=CLOUD")
    fleet.root("systemctl stop muster-autoscale.timer muster-autoscale.path muster-keys; scontrol takeover")
    # A backup that still stands by answers a ping, and has sbatch wait for a minute.
    eventually(lambda: "Running as primary" in cluster.root("sback", "cat /var/log/slurm/slurmctld.log"))
    fleet.cloud.sold_out = {"Standard_F2s_v2"}

    with fleet.cloud.lock:
        fleet.cloud.add("by-hand", "dynamic", MachineType="Standard_D2s_v5")
    jobs = [fleet.user(f"{SUBMIT['slurm']} {where}") for where in ("", "--partition=dynamic --nodelist=d1")]
    eventually(lambda: "by-hand" in fleet.root("sinfo --noheader --partition=dynamic --format=%N"), 180)
    fleet.user(f"{SUBMIT['slurm']} --partition=dynamic --nodelist=by-hand")
    eventually(lambda: len(busy_vms(fleet)) == 3, 240)

    assert {vm["MachineType"] for vm in fleet.vms.values()} == {"Standard_D2s_v5"}
    assert fleet.user(f"squeue --noheader --jobs={','.join(jobs)} --Format=RestartCnt").split() == ["0", "0"]
    assert "Azure lacked capacity" in cluster.root("sback", "journalctl --unit=muster-autoscale")
    for name in busy_vms(fleet):
        fleet.on_vm(name, "touch /tmp/finish")
    comes_to_zero(fleet)
    assert fleet.root("sinfo --noheader --partition=dynamic --format=%N") == "d1"
    fleet.cloud.sold_out = set()
    fleet.root("systemctl start slurmctld muster-autoscale.path muster-keys")
    cluster.root("sback", "systemctl stop muster-autoscale.timer")


def test_grid_engine_starts_nothing_for_jobs_that_it_would_not_run_and_a_placement_group_for_mpi(azure):
    fleet, submit = azure.fleets["gridengine"], "qsub -terse -q all.q -b y -o /dev/null -j y"
    rules = "limit hosts !@allhosts to slots=0\nlimit users {*} hosts @allhosts to slots=5\n"
    fleet.cluster.put("ghead", "/tmp/quota", f"{{\nname few\nenabled TRUE\n{rules}}}\n")
    for name in ("local", "any"):
        fleet.cluster.put("ghead", f"/tmp/{name}", f"name {name}\noticket 0\nfshare 0\nacl NONE\nxacl NONE\n")
    fleet.root(
        "systemctl stop muster-autoscale.timer muster-autoscale; qconf -Arqs /tmp/quota -Aprj /tmp/local "
        "-Aprj /tmp/any -mattr exechost complex_values licence=0 global; "
        "qconf -aattr queue xprojects '[@allhosts=local]' all.q"
    )
    for options, words in {
        "-h": "it is held",
        "-a 203501010000": "its start time has not come",
        "-l licence=1": "over the global licence=0",
        "-l disk=9G": "9663676416 of disk on one node",
        "-P local": "the job needs queue all.q, and it has all.q[xprojects=local]",
        "-P any": "gets 1 new of htc/",
        "-t 1-4 -tc 1": "no node for 3 tasks: it is over its own -tc 1",
        "-pe mpi 6": "slots=5 of the quota few/2 for researcher",
    }.items():
        job = re.match(r"\d+", fleet.user(f"{submit} {options} true"))[0]
        assert words in fleet.root(f"muster scale analyze -j {job}")
        fleet.user(f"qdel {job}")
    fleet.user(f"{submit} -pe 'mp*' 3-4 true")
    planned = fleet.cluster.module("cyclecloud_autoscale", "--check", host="ghead")["actions"]
    assert [(each["action"], each["placement_group"]) for each in planned] == [("create", "allhosts")] * 2
    assert not fleet.vms
    assert fleet.root("muster scale validate") == "The settings are valid."
    assert "mpi" in fleet.root("muster scale support_archive -a /tmp/a.tgz >&2; tar -xOf /tmp/a.tgz support/pes.json")


def test_another_autoscaler_is_refused_and_shadow_mode_only_logs(azure):
    fleet = azure.fleets["gridengine"]
    fleet.cluster.put("ghead", "/etc/cron.d/azge", "* * * * * root /usr/local/bin/azge autoscale -c x.json\n")
    assert "a cron job in /etc/cron.d/azge" in fleet.root("! muster scale autoscale 2>&1")
    azure.site("--limit=ghead", autoscale_mode="shadow").succeeded()
    eventually(lambda: "would create htc/" in fleet.root("journalctl --unit=muster-autoscale"))
    assert not fleet.vms


def test_a_slurm_node_that_gets_no_vm_is_down_with_the_reason_and_its_job_runs_later(azure):
    azure.fleets["gridengine"].root("systemctl stop muster-autoscale.timer")
    fleet = azure.fleets["slurm"]
    fleet.root("systemctl start muster-autoscale.timer")
    fleet.cloud.quota_cores = 0
    fleet.user(SUBMIT["slurm"])
    eventually(lambda: "autoscale: no room in the quota of 0 cores" in fleet.root("sinfo --list-reasons --format=%E"))
    fleet.cloud.quota_cores = 100
    (name,) = eventually(lambda: busy_vms(fleet), 240)

    azure.playbook("rotate_keys").refused(f"autoscaled VM {name}", "State=POWER_DOWN_ASAP")
    fleet.cloud.nodes[name]["KeepAlive"] = True
    eventually(lambda: name in fleet.root("scontrol show config | grep SuspendExcNodes"))
    fleet.on_vm(name, "touch /tmp/finish")
    eventually(lambda: fleet.root("squeue --noheader") == "")
    # An eviction.
    del fleet.cloud.nodes[name]
    comes_to_zero(fleet)
    assert fleet.root(f"scontrol show node {name} | grep -o 'NodeAddr=[^ ]*'") == f"NodeAddr={name}"


def test_doctor_names_a_stopped_timer_and_key_server(azure):
    azure.fleets["slurm"].root("systemctl stop muster-autoscale.timer muster-keys")
    azure.playbook("doctor", "--limit=shead").refused(
        "shead: muster-autoscale.timer does not run", "shead: muster-keys does not run"
    )
