"""Issuing and renewing, verified by OpenSSL's own handshake. The scenario telemetry has the services."""

import ssl
import threading
from contextlib import contextmanager

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError, NoAnswerError
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Machine
from ansible_collections.muster.hpc.plugins.module_utils._families.certificates import authority, renewal, service
from ansible_collections.muster.hpc.plugins.module_utils._families.certificates.authority import Entry
from ansible_collections.muster.hpc.plugins.module_utils._families.certificates.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.certificates.spec import OVERDUE_AT_DAYS
from ansible_collections.muster.hpc.plugins.module_utils._host import tls, x509
from ansible_collections.muster.hpc.plugins.module_utils._host.x509 import DAY
from cryptography import x509 as builder
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of
from stand_ins.machine import Clock, InstantClock, ScriptedRunner

NAMES = ["c1.example.org", "10.0.0.5"]
ROOT_KEY, SITE_KEY, HOST_KEY = (x509.new_key() for _each in range(3))
ROOT = x509.new_authority(ROOT_KEY, "Root", 0, 2**32)


class Head:
    """The authority's host, which has a certificate too."""

    def __init__(self, folder):
        self.folder, self.clock = folder, InstantClock(Clock().now())
        self.machine = Machine(ScriptedRunner(), self.clock, secrets={"key": SITE_KEY})
        (folder / "host.key").write_text(HOST_KEY)

    def build(self, supplied=""):
        (self.folder / "authority.crt").write_text(authority.keep(self.machine, supplied).chain)
        renewal.put_in_place(authority.enrol(self.machine, {"c1": Entry(x509.public_key_of(HOST_KEY), NAMES)})["c1"])
        return self

    def fault(self, names=tuple(NAMES)):
        chain = x509.certificates_in((self.folder / "authority.crt").read_text())
        return renewal.Own.load().fault(chain, names, self.clock.now(), OVERDUE_AT_DAYS)

    @contextmanager
    def serving(self):
        def context():
            return tls.server_context(self.folder / "host.crt", self.folder / "host.key")

        with tls.JsonServer(("127.0.0.1", 0), lambda *request: (200, {"said": "hello"}), context) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield lambda name: tls.ask(("127.0.0.1", server.server_port), name, "/", {})["said"]
            server.shutdown()


@pytest.fixture(name="head")
def a_head(tmp_path, monkeypatch):
    monkeypatch.setattr(authority, "FOLDER", tmp_path / "authority")
    for name in ("KEY", "CERTIFICATE", "AUTHORITY", "EXPIRY"):
        monkeypatch.setattr(renewal, name, tmp_path / getattr(renewal, name).name)
    monkeypatch.setattr(tls, "AUTHORITY", tmp_path / "authority.crt")
    return Head(tmp_path)


def test_a_client_takes_a_host_under_its_own_names_only(head):
    with head.build().serving() as ask:
        assert [ask(name) for name in NAMES] == ["hello", "hello"]
        with pytest.raises(NoAnswerError, match="Hostname mismatch"):
            ask("c2.example.org")
        (head.folder / "authority.crt").write_text(ROOT)
        with pytest.raises(NoAnswerError, match="certificate verify failed"):
            ask(NAMES[0])


def test_the_authority_is_made_once_and_only_root_reads_it(head):
    chain = authority.keep(head.machine, "").chain
    assert (authority.keep(head.machine, "").chain, "PRIVATE" in chain) == (chain, False)
    assert [each.stat().st_mode & 0o77 for each in (authority.FOLDER, authority.FOLDER / "authority.pem")] == [0, 0]


def test_two_years_with_no_playbook_leave_the_certificate_with_months_to_go_on_every_day(head):
    head.build()
    days_left, renewals = [], 0
    for _day in range(730):
        head.clock.sleep(DAY)
        renewals += renewal.renew(head.clock)
        days_left.append((renewal.Own.load().certificate.ends - head.clock.now()) // DAY)
    assert (min(days_left) >= 119, renewals, head.fault()) == (True, 12, "")


def test_doctor_speaks_of_a_certificate_that_was_not_renewed_or_lacks_a_name(head):
    assert "is not for this host's names" in head.build().fault([*NAMES, "alias"])
    head.clock.sleep(100.5 * DAY)
    assert "ends in 79 days, and was not renewed" in head.fault()


def test_a_removed_host_and_a_stranger_get_no_certificate(head):
    head.build()
    authority.forget(["c1"], head.clock)
    for key in (HOST_KEY, x509.new_key()):
        with pytest.raises(MusterError, match="does not know this host's key"):
            service.certificate_for("/renew", {"public_key": x509.public_key_of(key)}, None, head.clock)


def test_a_session_gets_a_certificate_for_its_own_user_and_only_with_a_credential_made_for_that(head):
    def issued(payload):
        runner = ScriptedRunner(unmunge=lambda *given: f"STATUS: Success (0)\nUID: ann (4000)\n\n{payload}")
        return service.certificate_for("/session", {"credential": "MUNGE:"}, runner, head.clock)

    public_key = x509.public_key_of(HOST_KEY)
    head.build()
    [certificate] = x509.certificates_in(issued(f"muster session certificate\n{public_key}"))
    assert certificate.names == {"*.user-4000.muster.internal"}
    with pytest.raises(MusterError, match="not for a session's certificate"):
        issued(public_key)


def sites_chain():
    """A root, and below it the authority that the site gives to the cluster."""
    root_name, own_name = x509._named("Root"), x509._named("Cluster")
    root, own = x509._private(ROOT_KEY), x509._private(SITE_KEY)
    texts = []
    for name, key in ((own_name, own), (root_name, root)):
        draft = x509._builder(name, root_name, key.public_key(), 0, 2**32)
        draft = draft.add_extension(builder.BasicConstraints(ca=True, path_length=None), critical=True)
        draft = draft.add_extension(builder.AuthorityKeyIdentifier.from_issuer_public_key(root.public_key()), False)
        texts.append(x509._signed(draft.add_extension(x509._usage(signs_certificates=True), critical=True), root))
    return texts


def supplied(certificates, key):
    groups = {"slurm_controller": ["head"], "slurm_rest": ["head"]}
    variables = {"certificates_authority": certificates, "certificates_authority_key": key}
    return FAMILY.describe(inventory_of(groups, variables)).cluster.authority


def test_a_client_that_trusts_only_the_sites_root_takes_a_host_and_the_former_authority_is_kept(head):
    own, root = sites_chain()
    pasted = (own + root).replace("\n", "\r\n  ")
    with head.build().build(supplied(pasted, SITE_KEY)).serving() as ask:
        (head.folder / "authority.crt").write_text(root)
        assert ask(NAMES[0]) == "hello"
    assert len(list(authority.FOLDER.glob("replaced-*.pem"))) == 1
    assert ssl.PEM_cert_to_DER_cert(authority.look(head.machine).chain[: len(own)]) == ssl.PEM_cert_to_DER_cert(own)


def test_a_sites_authority_that_would_not_work_is_refused_and_its_key_is_not_shown():
    own, root = sites_chain()
    leaf = x509.Signer(ROOT_KEY, x509.certificates_in(ROOT)).issue(x509.public_key_of(HOST_KEY), NAMES, 0, 2**31)
    for certificates, key, words in (
        ("/etc/ssl/ca.crt", SITE_KEY, "holds no certificate"),
        (leaf, HOST_KEY, "may not issue others"),
        (own, SITE_KEY, "does not lead up to a root"),
        (root + own, ROOT_KEY, "does not lead up to a root"),
        (own + root, ROOT_KEY, "is not the key of the first"),
    ):
        with pytest.raises(MusterError, match=words) as refusal:
            supplied(certificates, key)
        assert key.splitlines()[1] not in str(refusal.value)


@given(st.integers(0, len(ROOT)), st.integers(0, 80), st.text("A=-\n", max_size=3))
def test_a_damaged_certificate_is_read_or_refused_by_name(at, lost, noise):
    try:
        assert supplied(ROOT[:at] + noise + ROOT[at + lost :], ROOT_KEY).startswith("-----BEGIN")
    except MusterError as refusal:
        assert "certificates_authority" in str(refusal)


@pytest.mark.parametrize(
    ("groups", "variables", "is_used"),
    [
        ({}, {}, False),
        ({"slurm_rest": ["head"]}, {"slurm_rest_listen": "127.0.0.1:6820"}, False),
        *(({group: ["head"]}, {}, True) for group in ("slurm_rest", "telemetry", "apps", "autoscale")),
    ],
)
def test_a_cluster_gets_an_authority_once_it_serves_anything_of_ours(groups, variables, is_used):
    assert FAMILY.is_used(inventory_of({"slurm_controller": ["head"], **groups}, variables)) == is_used
