"""One host in every group, built from the site's repository with the site's ids and secrets."""

import base64
import secrets

import pytest
import yaml
from lab.cluster import Run, eventually

SUPPLIED = {
    "slurm_munge_key": base64.b64encode(b"\0\xff\n" + secrets.token_bytes(1021)).decode(),
    "slurm_jwt_key": base64.b64encode(secrets.token_bytes(32)).decode(),
    "slurm_database_password": f"p#{secrets.token_hex(8)} x",
}


@pytest.fixture(name="vault", scope="module")
def vault_arguments(cluster):
    (cluster.folder / "password").write_text("lab")
    opening = ["--vault-password-file", cluster.folder / "password"]
    lines = [Run.of(["ansible-vault", "encrypt_string", *opening, "--name", *each]).output for each in SUPPLIED.items()]
    (cluster.folder / "vault.yml").write_text("\n".join(text.replace("Encryption successful\n", "") for text in lines))
    return [*opening, "--extra-vars", f"@{cluster.folder / 'vault.yml'}"]


def test_check_mode_on_a_bare_host_shows_the_plan_and_changes_nothing(cluster):
    listing = "find /etc /var/spool /opt -newer /etc/ssh/lab_key.pub -not -name 'mtab' | sort"
    before = cluster.root("head", listing)
    run = cluster.site("--check", "--diff").succeeded()
    assert all(words in run.output for words in ("install slurmctld", "+SlurmctldHost=head", "+StoragePass=(hidden)"))
    assert cluster.root("head", listing) == before


def test_the_first_run_uses_what_the_site_supplies_and_shows_no_secret(cluster, vault):
    cluster.root("head", "apt-get update -qq && apt-get install -qq python3-cryptography && rm /etc/apt/sources.list")
    cluster.variables = yaml.safe_load("""
        slurm_repository: {url: "file:/srv/packages", trusted: true}
        slurm_packages: {rest: [slurmrestd]}
        slurm_uid: 901
        slurm_gid: 902
        slurm_munge_uid: 903
    """)

    run = cluster.site("-vvv", "--diff", *vault).succeeded()

    assert not [
        secret for secret in [*cluster.secrets(), SUPPLIED["slurm_database_password"][2:]] if secret in run.output
    ]
    host = cluster.host("head")
    assert (host.user("slurm").uid, host.user("slurm").gid, host.user("munge").uid) == (901, 902, 903)
    assert cluster.root("head", "base64 -w0 /etc/munge/munge.key") == SUPPLIED["slurm_munge_key"]
    assert cluster.user("srun hostname", name="head") == "head"
    eventually(lambda: "COMPLETED" in cluster.user("sacct --noheader -X --format=State", name="head"))
    assert cluster.site(*vault).succeeded().changed == set()


def test_another_key_for_a_built_cluster_is_refused(cluster):
    run = cluster.site(variables={"slurm_munge_key": SUPPLIED["slurm_jwt_key"]})
    assert run.refused("slurm_munge_key is not the key that the cluster has").changed == set()


def test_a_newer_package_in_the_repository_is_not_taken(cluster):
    version = cluster.host("head").package("slurmrestd").version
    cluster.root(
        "head",
        """set -e; mkdir /srv/newer; cd /srv/newer; dpkg-deb --raw-extract /srv/packages/slurmrestd_*.deb tree
        sed -i 's/^Version: .*/Version: 99.05.0-1/' tree/DEBIAN/control; dpkg-deb --build tree newer.deb
        { dpkg-deb --field newer.deb; echo Filename: ./newer.deb; echo Size: $(stat -c %s newer.deb)
          echo SHA256: $(sha256sum < newer.deb | cut -c-64); } > Packages
        echo 'deb [trusted=yes] file:/srv/newer ./' > /etc/apt/sources.list
        apt-get remove -qq --allow-change-held-packages slurmrestd""",
    )
    cluster.site().succeeded()
    assert "Candidate: 99.05.0-1" in cluster.root("head", "apt-cache policy slurmrestd")
    assert cluster.host("head").package("slurmrestd").version == version
    assert cluster.host("head").service("slurmrestd").is_running
