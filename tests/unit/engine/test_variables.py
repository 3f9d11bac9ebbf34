"""A value is templated once for all hosts only if it cannot differ between them."""

import json

import pytest
import yaml
from ansible.errors import AnsibleError
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.plugin_utils.variables import AllVariables
from lab.cluster import CHECKOUT, Run

HOSTS = ("c1", "c2", "c3")
SHOWING_ACTION = """
import json
from functools import partial
from pathlib import Path

from ansible.plugins.action import ActionBase
from ansible_collections.muster.hpc.plugins.plugin_utils import internals
from ansible_collections.muster.hpc.plugins.plugin_utils.variables import AllVariables


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        load, template = partial(internals.variables_of, self, task_vars=task_vars), partial(internals.template, self)
        first, second = map(AllVariables(load, template).of, ("c1", "c2"))
        values = {name: [first.value(name), second.value(name)] for name in self._task.args["names"]}
        shared = [name for name, (one, other) in values.items() if one is other]
        Path(self._task.args["to"]).write_text(json.dumps({"values": values, "shared": shared}))
        return {}
"""


class VaultText:
    __ENCRYPTED__ = True


def templatings(shared, **by_host):
    """The hosts for which `wanted` was templated, and what each host got."""
    asked_for = []

    def template(value, variables):
        asked_for.append(variables["inventory_hostname"])
        return [f"for {asked_for[-1]}"]

    variables = AllVariables(
        lambda name: {"inventory_hostname": name, "hostvars": {}, **shared, **by_host.get(name, {})}, template
    )
    return asked_for, [variables.of(name).value("wanted") for name in HOSTS]


@pytest.mark.parametrize(
    "shared",
    [
        {"wanted": "{{ base }}", "base": "{{ site | upper }}", "site": "lab"},
        {"wanted": {"ann": {"ssh_keys": ["{{ lookup('file', 'ann.pub') }}"]}}},
        {"wanted": "{{ hostvars['head'].address }}"},
        {"wanted": "{{ wanted }}"},
    ],
)
def test_a_value_that_hosts_share_is_templated_once(shared):
    asked_for, values = templatings(shared, c2={"unrelated": 2})
    assert (asked_for, values[0] is values[1] is values[2]) == (["c1"], True)


def test_a_value_without_a_template_is_shared_and_never_templated():
    asked_for, values = templatings({"wanted": {"inventory_hostname": ["vars"]}})
    assert (asked_for, values[0], values[0] is values[2]) == ([], {"inventory_hostname": ["vars"]}, True)


@pytest.mark.parametrize(
    "shared",
    [
        {"wanted": "{{ inventory_hostname }}-ib"},
        {"wanted": {"nodes": [{"{{ inventory_hostname }}": 1}]}},
        {"wanted": "{{ first }}", "first": ["{{ second }}"], "second": "{% if rack %}a{% endif %}"},
        {"wanted": "{{ hostvars[inventory_hostname]['ra' ~ 'ck'] }}"},
        {"wanted": "{{ lookup('vars', 'ra' ~ 'ck') }}"},
        {"wanted": "{{ first }}", "first": "{{ q('template', 'node.j2') }}"},
        {"wanted": "{{ vars['ra' ~ 'ck'] }}"},
        {"wanted": "{% include 'node.j2' %}"},
        {"wanted": VaultText()},
        {"wanted": "{{ vault_wanted }}", "vault_wanted": VaultText()},
    ],
)
def test_a_value_that_may_depend_on_the_host_is_templated_for_each(shared):
    asked_for, values = templatings(shared, c1={"rack": 1}, c2={"rack": 2}, c3={"rack": 3})
    assert (asked_for, values) == (list(HOSTS), [["for c1"], ["for c2"], ["for c3"]])


def test_only_the_host_that_has_its_own_source_gets_its_own_value():
    values = templatings({"wanted": "{{ rack | default(0) }}"}, c2={"rack": 2})[1]
    assert values == [["for c1"], ["for c2"], ["for c1"]]


def test_a_broken_template_is_named_and_a_secrets_is_not_quoted():
    def template(value, variables):
        raise AnsibleError(f"unexpected end of {value}")

    host = AllVariables(lambda name: {"password": "hush{{"}, template).of("c1")
    with pytest.raises(MusterError, match=r"password of c1 cannot be worked out\. unexpected end of hush"):
        host.value("password")
    with pytest.raises(MusterError, match=r"worked out\. Check its template and its Vault password\.$"):
        host.value("password", secret=True)


def test_ansible_gives_each_host_its_own_value_and_one_object_for_a_shared_one(tmp_path):
    (tmp_path / "action_plugins").mkdir()
    (tmp_path / "action_plugins/show.py").write_text(SHOWING_ACTION)
    (tmp_path / "password").write_text("open sesame")
    vault = ["--vault-password-file", tmp_path / "password"]
    encrypted = Run.of(["ansible-vault", "encrypt_string", *vault, "--name", "in_vault", "hush"]).succeeded().output
    everyones = {
        "users": {"ann": {"shell": "/bin/{{ shell }}"}},
        "shell": "zsh",
        "by_name": "{{ inventory_hostname }}-ib",
        "by_chain": "{{ link }}",
        "link": "in {{ rack }}",
        "by_hostvars": "{{ hostvars[inventory_hostname]['ra' ~ 'ck'] }}",
        "by_lookup": "{{ lookup('vars', 'ra' ~ 'ck') }}",
        "by_vault": "{{ in_vault }} {{ rack }}",
    }
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.yml").write_text(yaml.safe_dump(everyones) + encrypted[encrypted.index("in_vault") :])
    (tmp_path / "hosts").write_text("c1 rack=a\nc2 rack=b\n")
    wanted = {
        "users": [{"ann": {"shell": "/bin/zsh"}}] * 2,
        "by_name": ["c1-ib", "c2-ib"],
        "by_chain": ["in a", "in b"],
        "by_hostvars": ["a", "b"],
        "by_lookup": ["a", "b"],
        "by_vault": ["hush a", "hush b"],
        "in_vault": ["hush", "hush"],
    }
    task = {"show": {"names": list(wanted), "to": str(tmp_path / "shown")}, "run_once": True}
    play = {"hosts": "all", "gather_facts": False, "connection": "local", "tasks": [task]}
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    command = ["ansible-playbook", *vault, "-i", tmp_path / "hosts", tmp_path / "play.yml"]
    Run.of(command, ANSIBLE_COLLECTIONS_PATH=str(CHECKOUT / "collections")).succeeded()
    assert json.loads((tmp_path / "shown").read_text()) == {"values": wanted, "shared": ["users"]}
