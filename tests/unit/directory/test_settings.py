"""From the inventory to sssd.conf, and to who may log in where."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.ldap import Base
from ansible_collections.muster.hpc.plugins.module_utils._families.directory import sssd_conf
from ansible_collections.muster.hpc.plugins.module_utils._families.directory.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.directory.sssd_conf import Traits
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of

GROUPS = {"slurm_controller": ["head"], "slurm_database": ["db"], "slurm_login": ["login"], "slurm_compute": ["c1"]}
PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


def described(groups=None, **variables):
    given_here = {"directory_uris": ["ldaps://ldap"], "directory_base": "dc=x", **variables}
    everyone = ["head", "db", "login", "c1"]
    inventory = inventory_of({**GROUPS, "directory": everyone, **(groups or {})}, given_here)
    return inventory, FAMILY.describe(inventory).hosts


def domain(traits=None, manager="apt", password="", **variables):
    connection = described(**variables)[1]["c1"].connection
    return sssd_conf.parse(sssd_conf.rendered(connection, traits or Traits(), manager, password))


def test_service_hosts_admit_only_admins_and_the_others_also_the_accounts_groups():
    inventory, hosts = described(directory_admin_groups=["HPC Admins"], directory_accounts={"Lab": None, "b": "x"})
    assert {name: inventory.attach[host.login_groups] for name, host in hosts.items()} == {
        **dict.fromkeys(("head", "db"), ["hpc admins"]),  # noqa: RUF024
        **dict.fromkeys(("login", "c1"), ["hpc admins", "lab", "x"]),  # noqa: RUF024
    }


def test_a_head_that_is_the_only_place_to_log_in_is_no_service_host():
    assert described({"slurm_login": []})[1]["head"].login_groups is None


@pytest.mark.parametrize(("uri", "starts_tls"), [("LDAP://Ldap/", "true"), ("ldaps://ldap:636", "false")])
def test_every_connection_is_over_verified_tls(uri, starts_tls):
    own = domain(directory_uris=uri, manager="dnf")
    assert (own["ldap_id_use_start_tls"], own["ldap_tls_reqcert"]) == (starts_tls, "demand")
    assert own["ldap_tls_cacert"] == "/etc/pki/tls/certs/ca-bundle.crt"


def test_an_authority_reads_the_same_with_crlf_indents_and_text_around_it():
    typed = "subject=CN=Site\r\n" + "".join(f"  {line}\r\n" for line in PEM.splitlines())
    assert described(directory_authority=typed)[1]["c1"].connection.authority == PEM


def test_any_setting_passes_through_and_null_takes_one_of_ours_out():
    own = domain(directory_sssd_conf={"Domain": {"Enumerate": True, "min_id": None, "ldap_backup_uri": ["a", "b"]}})
    assert (own["enumerate"], "min_id" in own, own["ldap_backup_uri"]) == ("true", False, "a, b")


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1))
def test_any_password_is_read_back_and_is_in_no_diff(password):
    connection = described()[1]["c1"].connection
    text = sssd_conf.rendered(connection, Traits(), "apt", password)
    assert sssd_conf.login(sssd_conf.parse(text)).password == password
    assert sssd_conf.without_password(text) == sssd_conf.rendered(connection, Traits(), "apt")


@pytest.mark.parametrize(
    "traits", [Traits(), Traits("ad", "member"), Traits("rfc2307bis", "member", ("nsAccountLock",))]
)
def test_what_was_found_in_the_directory_is_kept_in_the_file(traits):
    assert Traits.noted_in(sssd_conf.rendered(described()[1]["c1"].connection, traits, "apt")) == traits


def test_the_sync_searches_where_sssd_does():
    assert sssd_conf.bases({"ldap_user_search_base": "ou=a?onelevel?host=x?ou=b??"}, "user") == [
        Base("ou=a", "one", "(host=x)"),
        Base("ou=b"),
    ]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"directory_uris": []}, "Give directory_uris"),
        ({"directory_uris": ["ldap.example.org"]}, "Write each as ldaps://name"),
        ({"directory_uris": ["ldap://a", "ldaps://b"]}, "or each as ldap://name"),
        ({"directory_bind_dn": "cn=r"}, "only one of directory_bind_dn"),
        ({"directory_bind_dn": "cn=r", "directory_bind_password": "hush\n"}, "has a line break"),
        ({"directory_authority": "/etc/ca.pem"}, "holds no certificate"),
        ({"directory_base": "dc=x\nldap_tls_reqcert = never"}, "Give one line"),
        ({"directory_sssd_conf": {"min_id": 5}}, "is no section"),
        ({"directory_sssd_conf": {"domain": {"ldap_default_authtok": "hush"}}}, "as directory_bind_password"),
        ({"directory_accounts": {"a": None, "A": None}}, "is there twice"),
        ({"directory_accounts": {"a": {"group": "x"}}}, "group"),
    ],
)
def test_a_slip_is_refused_with_its_fix_and_without_the_password(variables, words):
    with pytest.raises(MusterError, match=words) as refusal:
        described(**variables)
    assert "hush" not in str(refusal.value)
