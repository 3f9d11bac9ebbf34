"""From the example inventory and a real directory to a user's MPI job, and then a department's week."""

import re
import shlex

import pytest
from lab.cluster import eventually
from lab.department import CHEMISTS, MOUNT, STRANGERS, UNMOUNT, Department
from lab.directories import PASSWORD, dn_of, group_entry, user_entry
from lab.people import keep_the_labs_key_for_admin
from lab.portal import Client

SIZE = """#include <mpi.h>
#include <stdio.h>
int main(void) {
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("size %d\\n", size);
    return MPI_Finalize();
}
"""
SCRIPT = """#!/bin/bash -e
#SBATCH --nodes=2 --mem=200
module load solver
echo "solver $SOLVER_VERSION"
mpicc -o size size.c
srun ./size
mkdir -p image/{usr,dev,etc,home,mnt,proc,sys,tmp}
touch image/inside image/etc/{passwd,group}
ln -s usr/bin usr/lib usr/lib64 image
ch-run --bind /usr:/usr "$PWD/image" -- ls /inside
"""
TASKS = [{"ansible.builtin.shell": "echo ran >> /var/tmp/site-task", "changed_when": True}]


@pytest.fixture(scope="module", name="site")
def built_department(cluster):
    site = Department(cluster.lab, cluster.folder)
    site.variables["software_task_files"] = [str(site.write(TASKS))]
    site.put("head", "/home/modulefiles/solver/1.2.lua", 'setenv("SOLVER_VERSION", "1.2")\n')
    site.root("c01", "apt-get update -qq && apt-get install -qq --no-install-recommends needrestart")
    built = site.site("-vvv", "--diff").succeeded()
    assert PASSWORD[5:10] not in built.output
    return site


def submit(person, options="--wrap hostname"):
    return person.runs("login1", f"sbatch --parsable --mem=50 {options}")


def may_submit(site, name):
    """As from a shell that is still open."""
    return site.host("login1").run(f"cd /tmp; runuser -u {name} -- sbatch --test-only --mem=50 --wrap true").succeeded


def ending(site, job):
    """Its last state and its node."""

    def shown():
        state, *node = site.root("head", f"sacct -nXP --jobs={job} --format=State,NodeList").split("|")
        return state not in ("", "PENDING", "RUNNING", "REQUEUED") and (state, *node)

    return eventually(shown, 240)


def start_waiting_job(site, person, node):
    wait = "until [ -e /home/finish-$SLURM_JOB_ID ]; do sleep 0.5; done"
    job = submit(person, f"--no-requeue --nodelist={node} --wrap '{wait}'")
    eventually(lambda: site.root("head", f"squeue --noheader --jobs={job} --format=%T") == "RUNNING")
    return job


def finish(site, job):
    site.root("head", f"touch /home/finish-{job}")
    assert ending(site, job)[0] == "COMPLETED"


def associations(site):
    return site.root("head", "sacctmgr -nP show association format=Account,User,MaxSubmitJobs | sort")


def await_open(site, *nodes):
    eventually(lambda: not any("DRAIN" in site.node(name)["State"] for name in nodes))


def test_a_directory_user_runs_a_module_mpi_on_two_nodes_and_a_container_on_their_groups_account(site):
    bob = site.people["bob"]
    bob.runs("login1", f"printf %s {shlex.quote(SIZE)} > size.c; printf %s {shlex.quote(SCRIPT)} > job.sh")
    job = bob.runs("login1", "env -i HOME=$HOME USER=$USER PATH=/usr/bin sbatch --parsable job.sh")
    assert ending(site, job) == ("COMPLETED", "c[01-02]"), bob.runs("login1", f"cat slurm-{job}.out")
    printed = bob.runs("login1", f"cat slurm-{job}.out").splitlines()
    assert [line for line in printed if line.startswith(("s", "/"))] == ["solver 1.2", "size 2", "size 2", "/inside"]
    assert site.root("head", f"sacct -nXP --jobs={job} --format=User,Account") == "bob|physics"
    assert site.root("head", "sacctmgr -nP show account physics withcoord format=Coordinators") == "ann"


def test_module_also_works_in_a_login_shell_and_in_a_wrapped_command(site):
    ann = site.people["ann"]
    assert ann.runs("login1", "bash -lc 'module load solver; echo $SOLVER_VERSION'") == "1.2"
    job = submit(ann, "--wrap 'module load solver; echo $SOLVER_VERSION'")
    assert (ending(site, job)[0], ann.runs("login1", f"cat slurm-{job}.out")) == ("COMPLETED", "1.2")


def test_a_rerun_changes_nothing_in_one_call_a_host_and_the_sites_tasks_have_run_once(site):
    rerun = site.site("-vvv").succeeded()
    assert (rerun.changed, rerun.module_calls("c01")) == (set(), 1)
    assert site.root("c02", "cat /var/tmp/site-task") == "ran"


def test_the_head_admits_only_admins_and_a_project_only_its_group(site):
    people = site.people
    assert people["ada"].runs("head", "id -un") == "ada"
    assert people["ann"].tries("head", "true").returncode
    assert people["bob"].runs("login1", "cd /home/projects/physics; touch f; stat -c %G f") == "physics"
    assert people["cy"].tries("login1", "ls /home/projects/physics").returncode
    assert people["cy"].tries("login1", "cat /etc/sssd/sssd.conf").returncode
    assert not site.host("head").file("/home/stranger1").exists


def test_a_misspelt_group_shuts_nobody_out(site):
    slip = {"directory_accounts": {**site.variables["directory_accounts"], "physics": "phisics"}}
    site.site("--limit=login1", variables=slip).refused("The directory has no group phisics")
    assert site.people["bob"].runs("login1", "id -un") == "bob"


def test_a_newcomer_can_submit_with_no_playbook_run(site):
    site.directory.apply(site.person("dee"))
    dee = site.people["dee"]
    site.directory.join("dee", "Optics Lab")
    eventually(lambda: site.host("head").file("/home/dee").exists and may_submit(site, "dee"))
    assert dee.runs("login1", "srun --mem=50 sh -c 'echo $SLURM_JOB_ACCOUNT $PWD'") == "physics /home/dee"


@pytest.mark.parametrize(
    ("name", "leave"),
    [
        ("deleted", lambda server, name: server.apply(f"dn: {dn_of(name)}\nchangetype: delete\n")),
        ("locked", lambda server, name: server.change(dn_of(name), "add", "pwdAccountLockedTime", "000001010000Z")),
        ("expired", lambda server, name: server.change(dn_of(name), "add", "shadowExpire", 1)),
        ("moved", lambda server, name: server.leave(name, "chemistry")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_leaver_can_neither_log_in_nor_submit_and_keeps_files_and_running_job(site, name, leave):
    site.directory.apply(site.person(name))
    site.directory.join(name, "chemistry")
    site.root("head", "muster directory sync")
    eventually(lambda: may_submit(site, name))
    job = start_waiting_job(site, site.people[name], "c01")
    leave(site.directory, name)
    site.root("head", "muster directory sync")
    eventually(lambda: not may_submit(site, name))
    eventually(lambda: site.people[name].tries("login1", "true").returncode)
    finish(site, job)
    assert site.host("head").file(f"/home/{name}/slurm-{job}.out").exists


def test_one_who_comes_back_can_submit_again(site):
    site.directory.join("moved", "chemistry")
    eventually(lambda: may_submit(site, "moved"))


def test_a_directory_user_gets_into_the_portal_with_their_password_until_they_leave(site):
    site.directory.apply(site.person("visitor"))
    site.directory.change(dn_of("visitor"), "add", "userPassword", "open-sesame")
    site.directory.join("visitor", "chemistry")
    named = {"login1": {"certificates_names": [site.lab.hosts["login1"]["address"]]}}
    site.site("--tags=certificates,portal", groups={"portal": ["login1"]}, host_variables=named).succeeded()
    eventually(lambda: may_submit(site, "visitor"))
    client = Client(site)
    assert [client.log_in("visitor", each).status_code for each in ("wrong", "open-sesame")] == [401, 303]
    assert "charged to chemistry" in client.get("/submit").text
    site.directory.leave("visitor", "chemistry")
    eventually(lambda: client.get("/files").status_code == 303)


def test_a_directory_that_is_down_or_answers_in_part_removes_nobody_and_jobs_still_start(site):
    before, server = associations(site), site.directory
    assert CHEMISTS[-1] in before
    shows_a_tenth = "access to filter=(&(objectClass=posixAccount)(!(|(uid=ann)(uid=*0)))) by * none"
    for spoil, words in (
        (server.stop, "Nobody was added or removed"),
        (lambda: server.start(f"limits dn.exact={server.reader} size=50 size.prtotal=50"), "It answers only in part"),
        (lambda: server.start(shows_a_tenth), "would lose an account at once, so none does"),
    ):
        spoil()
        assert words in site.host("head").run("muster directory sync").stderr
        assert associations(site) == before
        assert site.people["ann"].runs("login1", "srun --mem=50 --nodelist=c02 id -un") == "ann"
        assert site.lab.ssh("c02", "true").returncode == 0
    site.playbook("doctor").refused("would lose an account at once")
    server.start()
    site.root("head", "muster directory sync")


def test_settings_with_which_nobody_is_known_are_put_back_under_a_running_job(site):
    job, before = start_waiting_job(site, site.people["ann"], "c01"), site.root("c01", "cat /etc/sssd/sssd.conf")
    wrong = {"c01": {"directory_bind_password": "wrong"}, "c02": {"directory_sssd_conf": {"domain": {"min_id": 90000}}}}
    site.site("--limit=c01,c02", host_variables=wrong).refused("Correct directory_bind_dn", "is put back")
    assert [site.root(name, "cat /etc/sssd/sssd.conf") for name in wrong] == [before, before]
    assert site.root("c02", "id -un ann") == "ann"
    finish(site, job)
    await_open(site, "c01", "c02")


def test_a_job_that_reaches_a_node_before_it_has_closed_is_requeued_and_runs_once_the_mount_is_back(site):
    ann = site.people["ann"]
    running = start_waiting_job(site, ann, "c01")
    site.root("c02", UNMOUNT)
    early = submit(ann, "--no-requeue --nodelist=c02 --wrap 'ls /data/'")
    site.root("c01", UNMOUNT)
    eventually(lambda: all("/data is not mounted" in site.node(name).get("Reason", "") for name in ("c01", "c02")), 60)
    eventually(lambda: site.root("head", f"squeue --noheader --jobs={early} --format=%T") == "PENDING")
    for name in ("c01", "c02"):
        site.root(name, MOUNT)
    await_open(site, "c01", "c02")
    # Slurm lets a requeued job wait for two minutes. If the node happened to close first, it runs already.
    site.root("head", f"scontrol update job {early} StartTime=now; true")
    assert ending(site, early) == ("COMPLETED", "c02")
    finish(site, running)


def test_a_node_that_joins_without_its_mount_takes_no_queued_job_says_why_and_opens_by_itself(site):
    ann = site.people["ann"]
    site.root("head", "scontrol update nodename=c0[1-2] state=drain reason=mine")
    jobs = [submit(ann, "--wrap 'ls /data/ && module load solver && id -un'") for _job in range(3)]
    site.lab.add("trixie", {"c03": {"groups": ["slurm_compute"], "shared": "/home", "preinstalled": "node-software"}})
    keep_the_labs_key_for_admin(site, "c03")
    assert "/data is not mounted" in site.site().succeeded().text
    assert "/data is not mounted" in site.node("c03")["Reason"]
    assert site.root("head", "squeue --noheader --format=%T").split() == ["PENDING"] * 3
    site.root("c03", MOUNT)
    assert [ending(site, job) for job in jobs] == [("COMPLETED", "c03")] * 3
    assert site.node("c01")["Reason"] == "mine"
    site.root("head", "scontrol update nodename=c0[1-2] state=resume")


def test_a_node_that_boots_without_its_mount_is_closed_before_its_slurmd_starts(site):
    site.root("c03", f"systemctl stop muster-ready.socket muster-ready slurmd; {UNMOUNT}")
    site.lab.halt("c03")
    site.lab.boot("c03")
    eventually(lambda: site.host("c03").service("slurmd").is_running)
    assert "/data is not mounted" in site.node("c03")["Reason"]
    site.root("c03", MOUNT)
    await_open(site, "c03")


def test_slurms_other_files_reach_the_nodes_and_one_that_a_daemon_cannot_read_does_not_stay(site):
    job = start_waiting_job(site, site.people["ann"], "c01")
    site.variables |= {"slurm_mpi_conf": {"PMIxTimeout": 200}}
    site.site().succeeded()
    assert "PMIxTimeout=200" in site.root("c01", "cat /run/slurm/conf/mpi.conf")
    for name in ("acct_gather", "oci"):
        site.site(variables={f"slurm_{name}_conf": {"NoSuchKey": 1}}).refused("NoSuchKey")
        assert not site.host("head").file(f"/etc/slurm/{name}.conf").exists
    finish(site, job)
    assert ending(site, submit(site.people["ann"]))[0] == "COMPLETED"


def test_verify_passes_beside_a_running_job(site):
    job = start_waiting_job(site, site.people["ann"], "c01")
    summary = site.playbook("verify", module="solver", account="physics").succeeded().summary
    assert re.search(r"c\[01-03] +ok +ok +ok +- +ok +ok +ok +ok\n", summary)
    assert "3 of 3 nodes passed, as ann." in summary
    finish(site, job)


def test_verify_names_the_node_of_each_of_five_faults(site):
    """The nodes' own watch would close some of them first, so it is off."""
    site.root("head", "useradd --uid 1500 --no-create-home tess; sacctmgr -i add user tess account=physics")
    for name in ("login1", "c02", "c03"):
        site.root(name, "useradd --uid 1500 --no-create-home tess")
    for name in ("c01", "c02", "c03"):
        site.root(name, "systemctl stop muster-ready.socket muster-ready")
    site.root("c02", f"{UNMOUNT}; chmod -x /usr/bin/ch-run")
    site.root("c03", "chmod 600 /usr/share/lmod/lmod/init/bash; chmod -x $(realpath /usr/bin/mpicc)")
    found = re.findall(r"(?m)^ *(c\S+): (\w+): ", site.playbook("verify", user="tess").refused("0 of 3").summary)
    assert sorted(found) == [
        ("c01", "identity"),
        ("c02", "container"),
        ("c02", "mounts"),
        ("c03", "module"),
        ("c03", "mpi"),
    ]


def test_needrestart_leaves_the_schedulers_daemons_alone(site):
    site.root("c01", "for each in /usr/sbin/slurmd /usr/sbin/sssd; do cp -a $each /tmp/new && mv /tmp/new $each; done")
    starts = "systemctl show --value --property=MainPID slurmd; systemctl show --value --property=MainPID sssd"
    slurmd, sssd = site.root("c01", starts).split()
    site.root("c01", "needrestart -l -r a")
    assert [slurmd in site.root("c01", starts).split(), sssd in site.root("c01", starts).split()] == [True, False]


def test_newcomers_in_many_accounts_are_loaded_at_once_but_for_one_whom_the_head_does_not_know(site):
    """That one's uid is below SSSD's min_id."""
    teams = {f"team{number}": [name] for number, name in enumerate(STRANGERS[:25])}
    teams["team0"] += ["low", STRANGERS[1]]
    site.directory.apply(user_entry("low", 777) + "".join(map(group_entry, teams, range(5100, 5200))))
    accounts = {**site.variables["directory_accounts"], **dict.fromkeys(teams)}
    site.site("--limit=head", variables={"directory_accounts": accounts}).succeeded()
    site.root("head", "systemctl stop muster-directory.timer muster-directory")
    for team, names in teams.items():
        for name in names:
            site.directory.join(name, team)

    assert "does not know low" in site.host("head").run("muster directory sync").stderr
    places = {f"{team}|{name}|" for team, names in teams.items() for name in names if name != "low"}
    assert set(re.findall(r"team\d+\|\w+\|", associations(site))) == places
    assert "sacctmgr --immediate --quiet load" in site.root("head", "journalctl --grep='sacctmgr.* load' --output=cat")
    eventually(lambda: may_submit(site, STRANGERS[1]))
