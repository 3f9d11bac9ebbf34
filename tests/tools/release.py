"""What Galaxy, the documentation tools and ansible-builder make of the built collection."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# `make lint` runs ansible-lint itself.
IMPORTER_SETTINGS = "[galaxy-importer]\nRUN_ANSIBLE_LINT = False\n"


def without_progress(printed):
    return "\n".join(line for line in printed.splitlines() if not line.startswith("Loading "))


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, importer = Path(name), CHECKOUT / ".venv/importer/bin"

        def run(*command, **environment):
            return subprocess.run(
                command, cwd=folder, env={**os.environ, **environment}, stdout=subprocess.PIPE, text=True, check=False
            )

        run("ansible-galaxy", "collection", "build", CHECKOUT).check_returncode()
        (tarball,) = folder.glob("*.tar.gz")
        run("ansible-galaxy", "collection", "install", tarball, ANSIBLE_COLLECTIONS_PATH="installed").check_returncode()
        (folder / "importer.cfg").write_text(IMPORTER_SETTINGS)
        shutil.copy(CHECKOUT / "execution-environment.yml", folder)
        shutil.copytree(CHECKOUT / "meta", folder / "meta")
        settings = {"GALAXY_IMPORTER_CONFIG": "importer.cfg", "PATH": f"{importer}:{os.environ['PATH']}"}
        for done in (
            run(importer / "python", "-m", "galaxy_importer.main", tarball, **settings),
            run("antsibull-docs", "lint-collection-docs", "--plugin-docs", "installed/ansible_collections/muster/hpc"),
            run("ansible-builder", "create"),
        ):
            if done.returncode or "WARNING" in done.stdout:
                raise SystemExit(
                    f"{without_progress(done.stdout)}\n{' '.join(map(str, done.args))} does not accept it."
                )
        if not (folder / "context/_build/collection" / tarball.name).exists():
            raise SystemExit(f"execution-environment.yml does not name {tarball.name}.")


main()
