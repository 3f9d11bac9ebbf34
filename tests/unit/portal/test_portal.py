"""The portal's own decisions: who is let in, where a request may go, and what a form may ask for."""

import asyncio
import io
import pwd
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.portal import helper
from ansible_collections.muster.hpc.plugins.module_utils._families.portal.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.portal.spec import PortalSettings
from ansible_collections.muster.hpc.plugins.module_utils._families.portal.web.logins import Backoff
from ansible_collections.muster.hpc.plugins.module_utils._families.portal.web.memory import Memory
from ansible_collections.muster.hpc.plugins.module_utils._families.portal.web.routing import (
    checked_routes,
    without_ours,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.portal.web.server import is_foreign
from ansible_collections.muster.hpc.plugins.module_utils._families.portal.work import files, jobs, places
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of

GROUPS = {"slurm_controller": ["head"], "slurm_login": ["login1", "login2"], "portal": ["login1"]}
ROUTE = {
    "job_name": "lab@1",
    "port": 20001,
    "door": 20000,
    "host": "c1.x",
    "is_desktop": False,
    "login": "/c1/20001/lab?token=t",
}
JOB = {"name": "lab@1", "state": "RUNNING", "nodes": ["c1"]}


@pytest.fixture(name="gate")
def gate_with_ann(monkeypatch):
    accounts = {"ann": SimpleNamespace(pw_name="ann", pw_uid=5000, pw_shell="/bin/sh")}
    monkeypatch.setattr(pwd, "getpwnam", accounts.__getitem__)
    monkeypatch.setattr(helper.Gate, "_ask_pam", lambda *arguments: None)
    gate = helper.Gate(PortalSettings("https://login1"), b"key")
    return gate, gate.log_in({"user": "ann", "password": "x", "address": "::1"})["ticket"], accounts["ann"]


def test_a_ticket_cannot_be_made_to_last_longer_and_ends(gate, monkeypatch):
    gate, ticket, ann = gate
    assert gate.holder(ticket) is ann
    with pytest.raises(MusterError, match="not ours"):
        gate.holder(ticket.replace(":5000:", ":5000:9"))
    monkeypatch.setattr(helper.time, "time", lambda: int(ticket.split(":")[2]) + 1)
    with pytest.raises(MusterError, match="has ended"):
        gate.holder(ticket)


@pytest.mark.parametrize("change", [{"pw_uid": 5001}, {"pw_uid": 0}, {"pw_shell": "/usr/sbin/nologin"}])
def test_a_ticket_is_void_once_its_name_is_someone_elses_or_has_no_shell(gate, change):
    gate, ticket, ann = gate
    vars(ann).update(change)
    with pytest.raises(MusterError):
        gate.holder(ticket)


def test_tries_are_slowed_up_to_a_minute_and_ones_own_password_clears_only_ones_own():
    backoff, now, waits = Backoff(), 0, []
    for _try in range(12):
        waits.append(wait := backoff.seconds_to_wait("Ann", "a", now))
        now += wait
        assert not wait or not backoff.seconds_to_wait("ann", "a", now)
        backoff.seconds_to_wait("eve", "a", now)
        backoff.succeeded("eve", "a")
    assert waits == [0, 0, 0, 2, 3, 5, 9, 17, 33, 61, 61, 61]
    assert backoff.seconds_to_wait("ann", "elsewhere", now) == 0


def test_a_route_leads_to_the_node_that_slurm_names_and_adds_the_token_only_to_the_login():
    (route,) = checked_routes(
        [{**ROUTE, "host": "head"}], [JOB], {"c1": "10.0.0.1", "head": "10.0.0.9"}, [20000, 20999]
    )
    assert route.address == "10.0.0.1"
    assert route.target("/c1/20001/lab?a=b", "") == "/c1/20001/lab?a=b&token=t"
    assert route.target("/c1/20001/api", "") == "/c1/20001/api"


@pytest.mark.parametrize("forged", [{"door": 22}, {"job_name": "other@2"}, {"login": "/x?\r\nX-Muster-Url: y"}])
def test_a_forged_route_is_dropped(forged):
    assert checked_routes([{**ROUTE, **forged}], [JOB], {"c1": "10.0.0.1"}, [20000, 20999]) == []


@given(st.permutations(["a=1", " __Host-muster=secret", "__Host-muster-sso_0=secret ", "b=__Host-muster"]))
def test_no_cookie_of_the_portals_reaches_an_app(cookies):
    assert sorted(without_ours(";".join(cookies)).split("; ")) == ["a=1", "b=__Host-muster"]


def test_another_site_may_link_here_and_do_nothing_else():
    def from_elsewhere(destination):
        return is_foreign("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": destination})

    assert list(map(from_elsewhere, ("document", "script", "iframe"))) == [False, True, True]
    assert is_foreign("DELETE", {"Host": "login1", "Origin": "https://login1:8443"})


def test_those_who_ask_at_once_share_one_answer():
    asked, memory = [], Memory()

    async def fetch():
        asked.append(1)
        await asyncio.sleep(0)

    async def many():
        await asyncio.gather(*(memory.get("queue", 0, fetch) for _page in range(200)))

    asyncio.run(many())
    assert asked == [1]


@given(st.dictionaries(st.sampled_from(["cores", "memory", "gpus", "hours"]), st.text() | st.floats().map(str)))
def test_a_size_becomes_a_plain_option_or_is_refused(form):
    try:
        assert all(set(value) <= set("0123456789:-") for value in places.resources_of(form).values())
    except MusterError as fault:
        assert "Give a number" in str(fault)


def test_sizes_are_in_gigabytes_and_hours():
    assert places.resources_of({"memory": "1.5", "hours": "0.5", "gpus": "0"}) == {"memory": "1536", "time": "00:30:00"}


def test_the_outputs_name_has_its_patterns_filled_in():
    job = {"JobID": "9", "JobArrayID": "7_2", "UserName": "ann", "Name": "%j", "WorkDir": "/w"}
    names = [jobs._output_path({**job, "STDOUT": pattern}) for pattern in ("", "%x-%3a-%%-%j", "/o/%u")]
    assert names == ["/w/slurm-7_2.out", "/w/%j-002-%-9", "/o/ann"]


def test_an_upload_that_is_cut_short_leaves_the_old_file(tmp_path):
    (tmp_path / "data").write_text("old")
    with pytest.raises(MusterError, match="cut short"):
        files.upload(str(tmp_path), "data", 9, True, io.BytesIO(b"new"))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("data", "old")]


@pytest.mark.parametrize(
    ("groups", "variables", "words"),
    [
        ({"portal": ["login1", "login2"]}, {}, "Keep one host in it"),
        ({"portal": ["head"]}, {}, "Add it to slurm_login"),
        ({}, {"portal_certificate": "x"}, "portal_certificate of login1 holds no certificate"),
        ({}, {"portal_sso_issuer": "https://id"}, "Give all three"),
        ({}, {"portal_acme_email": "a@b; reboot"}, "Give a mail address"),
    ],
)
def test_bad_input_is_named(groups, variables, words):
    with pytest.raises(MusterError, match=words):
        FAMILY.describe(inventory_of({**GROUPS, **groups}, variables))
