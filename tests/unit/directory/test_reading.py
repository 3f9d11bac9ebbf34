"""From what ldapsearch prints to who is in which group."""

import base64
import textwrap

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.ldap import Base, Directory, Login, parse_ldif
from ansible_collections.muster.hpc.plugins.module_utils._families.directory import connecting
from ansible_collections.muster.hpc.plugins.module_utils._families.directory.people import (
    is_active,
    people_in,
    read_people,
)
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import ScriptedRunner

NOW = 1_800_000_000
BIS = {"ldap_schema": "rfc2307bis", "ldap_search_base": "dc=x"}
VALUES = st.lists(st.text(max_size=120), min_size=1, max_size=3)
ENTRIES = st.lists(st.fixed_dictionaries({"dn": VALUES}, optional={"uid": VALUES, "member;range=0-*": VALUES}))


def directory(answer, **login):
    return Directory(ScriptedRunner(ldapsearch=answer), Login(**{"uris": ["ldaps://a"], "authority": "/ca", **login}))


def user(name, **more):
    return {"dn": [f"uid={name},dc=x"], "uid": [name], **{key: [value] for key, value in more.items()}}


def group(name, **more):
    return {"dn": [f"cn={name},dc=x"], "cn": [name], **more}


@given(ENTRIES, st.integers(5, 80))
def test_entries_are_read_however_their_lines_are_folded(entries, width):
    def line(key, value):
        whole = f"{key.upper()}:: {base64.b64encode(value.encode()).decode()}"
        return "\n ".join(textwrap.wrap(whole, width, drop_whitespace=False, break_on_hyphens=False))

    blocks = ("\n".join(line(key, value) for key, values in each.items() for value in values) for each in entries)
    assert parse_ldif("\n\n# pagedresults: cookie=\n".join(blocks)) == entries


@given(st.text(alphabet="dn:= \n#AQ<", max_size=40))
def test_any_other_text_gives_entries_or_a_clear_error(text):
    try:
        entries = parse_ldif(text)
    except MusterError:
        return
    assert all("dn" in entry for entry in entries)


def test_the_password_goes_by_standard_input_and_only_over_verified_tls():
    seen = []
    directory(lambda *call: seen.append(call) or "", uris=["ldap://a"], name="cn=r", password="hush").search(
        Base("dc=x"), "(uid=*)", ["uid"]
    )
    ((arguments, environment),) = seen
    assert ("-ZZ" in arguments, "hush" in " ".join(arguments)) == (True, False)
    assert environment == {"LDAPTLS_CACERT": "/ca", "LDAPTLS_REQCERT": "demand", "stdin": "hush"}


@pytest.mark.parametrize("status", [3, 4, 11, 255])
def test_a_reply_that_breaks_off_is_an_error_and_not_a_shorter_list(status):
    with pytest.raises(MusterError, match="ldaps://a: cut"):
        directory(lambda *call: Reply(status, "dn: uid=a\nuid: a\n", "cut")).search(Base("dc=x"), "(uid=*)", ["uid"])


def test_a_long_list_of_members_is_fetched_range_by_range():
    replies = {"member": "member;range=0-1: a\nmember;range=0-1: b", "member;range=2-*": "member;range=2-*: c"}

    def search():
        return directory(lambda arguments, _: f"dn: g\n{replies.get(arguments[-1], '')}").search(
            Base(""), "", ["member"]
        )

    assert search() == [{"dn": ["g"], "member": ["a", "b", "c"]}]
    del replies["member;range=2-*"]
    with pytest.raises(MusterError, match="only a part of member of g"):
        search()


def test_a_directory_that_shows_nobody_is_an_error():
    with pytest.raises(MusterError, match="no user at all"):
        read_people(directory(lambda *call: ""), BIS, NOW)


def test_members_come_through_nested_groups_that_form_a_ring_and_through_their_primary_group():
    users = [user("Ann"), user("bob"), user("cy", gidnumber="7"), user("dee")]
    groups = [
        group("Outer", member=["UID=ann, DC=x", "cn=inner,dc=x", "uid=gone,dc=x"]),
        group("inner", member=["uid=bob,dc=x", "cn=Outer,dc=x"], gidnumber=["7"]),
    ]
    assert people_in(users, groups, BIS, NOW).members(["outer"]) == {"ann", "bob", "cy"}


def test_a_group_whose_members_are_where_sssd_does_not_look_is_told_from_an_empty_one():
    groups = people_in([user("ann")], [group("old", memberuid=["ann"]), group("empty")], BIS, NOW).groups
    assert [each.listed_elsewhere for each in groups.values()] == ["memberuid", ""]


@pytest.mark.parametrize(
    ("attribute", "active", "inactive"),
    [
        ("shadowexpire", ["-1", "0", "99999"], ["1", str(NOW // 86400)]),
        ("useraccountcontrol", ["512", "66048"], ["514", "66050"]),
        ("accountexpires", ["0", "9223372036854775807"], ["130000000000000000"]),
        ("nsaccountlock", ["false"], ["TRUE"]),
        # Too many wrong passwords lock someone out for a while, and must not cost them their account.
        ("pwdaccountlockedtime", ["20261230120000Z"], ["000001010000Z"]),
    ],
)
def test_someone_is_active_unless_disabled_or_expired(attribute, active, inactive):
    assert [value for value in active + inactive if is_active({attribute: [value]}, NOW)] == active


def test_a_directory_user_with_a_local_users_uid_is_refused_unless_they_are_the_same():
    answering = directory(lambda *call: "dn: uid=Ann\nuid: Ann\nuidNumber: 1000\n")
    connecting.check_ids(answering, BIS, {1000: "ann"})
    with pytest.raises(MusterError, match="Ann has the uid 1000, which admin has here"):
        connecting.check_ids(answering, BIS, {1000: "admin"})
