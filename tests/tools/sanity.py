"""Runs `ansible-test sanity`, which needs a real copy of the collection under ansible_collections/."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# ansible-test would download a pip installer from its own site. This one needs only a package index.
PIP_INSTALLER = """\
import ensurepip, pathlib, runpy, sys
sys.path.insert(0, str(next(pathlib.Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"), None)
    or next(pathlib.Path("/usr/share/python-wheels").glob("pip-*.whl"))))
options = [each for each in sys.argv[1:] if each not in ("--no-setuptools", "--no-wheel")]
sys.argv[1:] = ["install", "--ignore-installed", *options]
runpy.run_module("pip", run_name="__main__")
"""
# _call is a JSONARGS module, a kind that Ansible documents and that has no AnsibleModule to validate.
NOT_APPLICABLE = "plugins/modules/_call.py validate-modules:ansible-module-not-initialized\n"


def main():
    # Kept between runs, and outside the checkout: ansible-test's environments cannot lie under a path with a space.
    home = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "muster", "ansible-test")
    pins = distribution("ansible-core").locate_file("ansible_test/_internal/python_requirements.py").read_text()
    for version in re.findall(r"pip='([\d.]+)'", pins):
        installer = home / ".ansible/test/cache" / f"get_pip_{version.replace('.', '_')}.py"
        installer.parent.mkdir(parents=True, exist_ok=True)
        installer.write_text(PIP_INSTALLER)
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "ansible_collections/muster/hpc")
        for name in subprocess.check_output(listed, cwd=CHECKOUT, text=True).split("\0"):
            # The links that make a clone usable are no part of the built collection.
            if (CHECKOUT / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / name, copy / name)
        release = ".".join(distribution("ansible-core").version.split(".")[:2])
        (copy / "tests/sanity").mkdir()
        (copy / f"tests/sanity/ignore-{release}.txt").write_text(NOT_APPLICABLE)
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        environment = {**os.environ, "HOME": str(home), "PYTHONPATH": ""}
        command = [sys.executable, shutil.which("ansible-test"), "sanity", "--python", python, *sys.argv[1:]]
        return subprocess.run(command, cwd=copy, env=environment, check=False).returncode


sys.exit(main())
