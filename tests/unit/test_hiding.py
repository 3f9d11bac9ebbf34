"""Passwords among other systems' settings are in nothing that a run prints. The scenario slurm_options has a run."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.hiding import HIDDEN, hidden
from ansible_collections.muster.hpc.plugins.plugin_utils.variables import AllVariables
from hypothesis import given
from hypothesis import strategies as st


@given(st.text("abc'\"\\# é", min_size=3, max_size=8).map("x{}x".format))
def test_a_secret_is_hidden_as_it_is_as_python_shows_it_and_at_any_depth(secret):
    shown = {"msg": f"It is {secret!r}.", "diff": [{"after": f"Key={secret}\n"}], "changed": True}
    found = hidden(shown, [secret])
    assert (HIDDEN in found["msg"], found["diff"], found["changed"]) == (True, [{"after": f"Key={HIDDEN}\n"}], True)


@pytest.mark.parametrize(
    "line", ["-JobCompPass=hush", 'storagepass = "hush hush"', "JobCompLoc=https://u:hush@es/jobs"]
)
def test_a_password_that_the_inventory_no_longer_has_is_hidden_too(line):
    assert "hush" not in hidden(line, [])


def test_what_comes_from_vault_is_private_whatever_its_setting_is_called():
    raw = {"slurm_conf": {"JobCompParams": "key={{ vault_key }}", "KillWait": 30}, "vault_key": "hush", "vault_2": "no"}
    variables = AllVariables(lambda name: raw, lambda value, others: {"JobCompParams": "key=hush", "KillWait": 30})
    variables.of("head").value("slurm_conf")
    assert variables.private_texts == {"hush"}
