"""CycleCloud's agent on a node."""

from __future__ import annotations

import shutil
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._core.runner import Runner

# jetpack has no public command for this. It is the call that CycleCloud's own Slurm project makes after a rename.
_SEND_STATUS = "from jetpack import converge; converge._send_installation_status('warning')"


@dataclass(frozen=True)
class Jetpack:
    runner: Runner
    home: Path = Path("/opt/cycle/jetpack")

    @property
    def _python(self) -> Path:
        return self.home / "system/embedded/bin/python"

    @property
    def present(self) -> bool:
        return self._python.exists()

    def report_hostname(self) -> None:
        reply = self.runner.run([str(self._python), "-c", _SEND_STATUS], changing=True, timeout=120)
        if reply.status:
            last_line = (reply.stderr.strip().splitlines() or [reply.words])[-1]
            raise MusterError(
                f"jetpack could not report the name to CycleCloud: {last_line}. Check that this node reaches it."
            )

    def download(self, name: str, project: str, target: Path, timeout: float) -> None:
        program = shutil.which("jetpack", path=self.home / "bin") or shutil.which("jetpack")
        if not program:
            raise MusterError(
                f"jetpack is neither in {self.home}/bin nor on the path. Run this on a CycleCloud node, or give src."
            )
        reply = self.runner.run(
            [program, "download", name, "--project", project, str(target)], changing=True, timeout=timeout
        )
        if reply.status or not target.is_file():
            raise MusterError(
                f"jetpack did not download {name} of project {project}: {reply.words[-300:]}. Check both names."
            )
