"""A value put into the files with none of the product's checks: for Slurm's parser, and to test the judge."""

import os
import re
import tempfile
from pathlib import Path

from . import baseline
from .commands import run


def files_with(files, site, changes, on):
    files = dict(files)
    for section, settings in changes.items():
        first = baseline.leading_key(section)
        if section in ("slurm.conf", "cgroup.conf"):
            for key, value in settings.items():
                files[section] = re.sub(rf"(?im)^{key}=.*\n", "", files[section])
                values = value if key == "SlurmctldHost" and isinstance(value, list) else [value]
                files[section] += "".join(f"{baseline.line(key, {key: each})}\n" for each in values)
        elif section == "gres.conf":
            files[section] += baseline.line("NodeName", {"NodeName": site.busy, **settings}) + "\n"
        elif section in ("node", "partition") and first not in settings:
            # The busy node stands for both, since they may share a line.
            name = f"[^ ]*{re.escape(site.busy)}[^ ]*" if section == "node" else baseline.partition(on)
            old = re.search(rf"(?m)^{first}={name} .*", files["slurm.conf"])[0]
            kept = dict(word.split("=", 1) for word in old.split())
            if section == "node":
                kept["NodeName"] = site.busy
            files["slurm.conf"] = files["slurm.conf"].replace(old, baseline.line(first, {**kept, **settings}))
        elif section != "options":
            files["slurm.conf"] += baseline.line(first, settings) + "\n"
    return files


def parser_fault(files, section, node):
    """Slurm's words, if it cannot parse that section's file. Only slurmd reads the other two."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        environment = {**os.environ, "SLURM_CONF": f"{folder}/slurm.conf"}
        if section not in ("cgroup.conf", "gres.conf"):
            done = run("scontrol", "show", "hostnames", "x", env=environment)
            return " ".join(done.stderr.split()) if done.returncode else ""
        # Else it would replace the topology that the real slurmd has saved.
        Path(folder, "slurm.conf").write_text(f"{files['slurm.conf']}SlurmdSpoolDir={folder}\n")
        # Without the wait for missing devices, which follows the parsing.
        printing = ["slurmd", "-G", "-N", node, "-d", "/usr/sbin/slurmstepd", "-L", f"{folder}/log"]
        said = run("timeout", "--signal=KILL", "5", *printing, env=environment).stderr
        return " ".join(
            re.findall(r"(?im)^.*(?:pars(?:e|ing) error|error opening/reading|could not open/read).*", said)
        )


def apply(files):
    for name, text in files.items():
        (baseline.CONF_DIR / name).write_text(text)
    done = run("scontrol", "reconfigure")
    return {"outcome": "crashed" if done.returncode else "applied", "words": done.stderr}
