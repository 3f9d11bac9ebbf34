"""Users with no Unix attributes at all, from Samba as Active Directory."""

import pytest
from lab.cluster import eventually
from lab.directories import BASE, Samba


@pytest.fixture(scope="module", name="domain")
def built_on_samba(cluster):
    domain = Samba(cluster, "head")
    for name in ("Ann", "bob", "cy", "dee", "eve"):
        domain.add_user(name)
    for group, members in (("Optics Lab", "Ann"), ("Physics", "'Optics Lab',bob,cy,dee")):
        domain.root(f"samba-tool group add '{group}' && samba-tool group addmembers '{group}' {members}")
    cluster.variables |= domain.variables(Samba.reader)
    cluster.variables |= {"directory_base": BASE, "directory_accounts": {"physics": None}}
    cluster.site().succeeded()
    return domain


def runs_a_job(cluster, name):
    """The lab's key is everyone's, so only PAM keeps someone out."""
    return cluster.lab.ssh("c01", "srun --mem=50 sh -c 'echo $(id -un) $SLURM_JOB_ACCOUNT $PWD'", name).stdout.strip()


@pytest.mark.usefixtures("domain")
def test_a_member_of_a_nested_group_runs_a_job_on_its_account_and_others_stay_out(cluster):
    assert runs_a_job(cluster, "ann") == "ann physics /home/ann"
    assert cluster.root("head", "id -u ann") == cluster.root("c01", "id -u ann")
    assert cluster.lab.ssh("c01", "true", "eve").returncode
    assert cluster.site().succeeded().changed == set()


@pytest.mark.parametrize(
    ("name", "command"),
    [("bob", "user disable bob"), ("cy", "user setexpiry cy --days=0"), ("dee", "group removemembers Physics dee")],
)
def test_one_who_is_disabled_expired_or_out_of_the_group_can_neither_log_in_nor_submit(cluster, domain, name, command):
    assert runs_a_job(cluster, name) == f"{name} physics /home/{name}"
    domain.root(f"samba-tool {command} && sleep 2 && muster directory sync")
    submit = f"cd /tmp; runuser -u {name} -- sbatch --mem=50 --wrap true 2>&1; true"
    eventually(lambda: "SubmitJob" in cluster.root("c01", submit))
    eventually(lambda: cluster.lab.ssh("c01", "true", name).returncode)
