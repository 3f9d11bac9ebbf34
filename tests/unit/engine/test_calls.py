"""One call, from the control node's Caller to the host's `serve` and back."""

import shutil

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.caller import Caller
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.store import Store
from stand_ins import small_families
from stand_ins.machine import InstantClock
from stand_ins.play import Link
from stand_ins.small_families import ServingHosts


@pytest.fixture(name="caller")
def caller_of_c1(tmp_path):
    return Caller("c1", Link(ServingHosts(tmp_path)), Store(tmp_path), InstantClock(), dry_run=False)


def attachments_sent(caller):
    return [text for host, request, unseen in caller.link.sent for text in request.attachments]


def test_an_attachment_is_sent_only_while_the_host_lacks_it(caller):
    first, second = caller.store.attach("a"), caller.store.attach("b")
    assert caller.call(small_families.joined, [first]) == "a"
    assert caller.call(small_families.joined, [first, second]) == "a b"
    assert caller.call(small_families.joined, parts=[second, first]) == "b a"
    assert (attachments_sent(caller), len(caller.link.sent)) == (['"a"', '"b"'], 5)


def test_an_attachment_that_the_call_does_not_read_is_not_sent(caller):
    caller.store.attach("a")
    assert (caller.call(small_families.joined, []), attachments_sent(caller)) == ("", [])


def test_an_attachment_rests_on_the_host_for_its_owner_only(caller, tmp_path):
    caller.call(small_families.joined, [caller.store.attach("a")])
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "c1/attachments").iterdir()] == [0o600]


def test_a_host_that_loses_its_attachments_is_not_called_for_ever(caller, tmp_path):
    def forgetful(host, request):
        shutil.rmtree(tmp_path / host, ignore_errors=True)
        return ServingHosts(tmp_path)(host, request)

    caller.link.answer = forgetful
    with pytest.raises(MusterError, match="c1 does not keep what it is sent"):
        caller.call(small_families.joined, [caller.store.attach("a"), caller.store.attach("b")])


@pytest.mark.parametrize("password", ["correct horse battery", 'with "quotes" and \\', "pässwörd über\nzwei Zeilen"])
def test_a_secret_that_an_error_repeats_is_hidden(caller, password):
    caller.secrets = {"password": password, "unset": ""}
    with pytest.raises(MusterError, match=r": The server turned \*{8} down\.$"):
        caller.call(small_families.log_in)


def test_a_short_secret_garbles_no_result(caller):
    caller.secrets = {"password": "result"}
    assert caller.call(small_families.joined, [caller.store.attach("a result")]) == "a result"


def test_a_call_without_the_rights_asks_for_become(caller):
    with pytest.raises(MusterError, match=r"/etc/shadow.*Does the task need become: true"):
        caller.call(small_families.open_a_private_file)
