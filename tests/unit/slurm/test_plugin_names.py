"""A plugin that no shadow would load is looked for by its file."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import validation
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.changes import Configuration

INSTALLED = {"jobcomp_filetxt", "task_affinity", "auth_munge", "burst_buffer_lua"}


@pytest.mark.parametrize(
    ("line", "choices"),
    [
        ("JobCompType=jobcomp/filetext", "filetxt"),
        ("BurstBufferType=burst_buffer/luaa", "lua"),
        ("AuthType=auth/mung", "munge"),
        ("TaskPlugin=task/affinity,task/afinity", "affinity"),
    ],
)
def test_a_misspelt_plugin_is_refused_with_the_choices(monkeypatch, line, choices):
    monkeypatch.setattr(validation, "check_syntax", lambda *arguments: None)
    head = SimpleNamespace(installation=SimpleNamespace(plugins=INSTALLED))
    with pytest.raises(MusterError, match=f"which this Slurm lacks. Install it, or use one of: {choices}\\."):
        validation.validate(head, Configuration.of({"slurm.conf": line}), ())
