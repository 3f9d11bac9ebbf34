"""Which text of a prolog a node runs."""

import subprocess

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import job_scripts
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.changes import Configuration, changed_keys

TEXTS = {name: f"#!/bin/sh\necho {name}\n" for name in ("old", "new", "newer")}


def conf_naming(text):
    return "\n".join(["Prolog=/x/*", *job_scripts.marks(job_scripts.digests({"prolog": TEXTS[text]})), ""])


@pytest.mark.parametrize(
    ("proven", "named", "runs"),
    [("old", "old", "old"), ("old", "new", "new"), ("old", "newer", "old"), (None, "old", "new")],
    ids=["before the change or after its rollback", "with the change", "left out of the run", "a new node"],
)
def test_the_inventorys_text_runs_once_slurm_conf_names_it(tmp_path, proven, named, runs):
    for name, text in (("prolog.wanted", "new"), ("prolog.proven", proven)):
        if text:
            (tmp_path / name).write_text(TEXTS[text])
            (tmp_path / name).chmod(0o755)
    (tmp_path / "slurm.conf").write_text(conf_naming(named))
    chooser = job_scripts.chooser("prolog").replace("/etc/muster", str(tmp_path))

    said = subprocess.check_output(["/bin/sh", "-c", chooser], env={"SLURM_CONF": tmp_path / "slurm.conf"}, text=True)

    assert said == f"{runs}\n"


def test_an_edit_of_the_text_is_a_change_of_the_configuration():
    before, after = (Configuration.of({"slurm.conf": conf_naming(text)}) for text in ("old", "new"))
    assert changed_keys(before, after) == {"slurm_prolog"}
