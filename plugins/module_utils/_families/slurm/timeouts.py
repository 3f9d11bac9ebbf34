"""The timeouts that are raised while daemons are away. slurm.conf itself says which, and what each was before."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping

from ..._core.errors import MusterError
from ..._drivers.slurm.conffile import SlurmConf

# After the first, slurmctld ends a silent node's jobs. For the second, an srun tries to reach slurmctld.
SLURMD, MESSAGE = "SlurmdTimeout", "MessageTimeout"
# Five times MessageTimeout is the default of a setting that has 16 bits.
SECONDS = 3 * 3600
_MARK = " # Raised by muster.hpc for now, in place of: "
_NO_LINE = "the default"
_RAISED = re.compile(rf"(?m)^(\w+)=[0-9]+{re.escape(_MARK)}(.*)\n")


def raised_in(files: Mapping[str, str]) -> set[str]:
    return {key for key, line in _RAISED.findall(files.get("slurm.conf", ""))}


def suffices(key: str, value: str) -> bool:
    """`value` is that of slurm.conf or of `scontrol show config`."""
    number = re.match(r"[0-9]+", value)
    return number is not None and (int(number[0]) >= SECONDS or (key == SLURMD and int(number[0]) == 0))


def with_raised(
    files: Mapping[str, str], keys: Collection[str], read: Callable[[Mapping[str, str]], SlurmConf]
) -> dict[str, str]:
    """The files with just these keys raised. `read` gives what files mean, with those that they include."""
    text = _RAISED.sub(lambda found: "" if found[2] == _NO_LINE else f"{found[2]}\n", files["slurm.conf"])
    conf = read({**files, "slurm.conf": text})
    for key in sorted(key for key in keys if not suffices(key, conf.get(key))):
        # In the line's place, since every command of Slurm's complains of a key that is given twice.
        text, lines = re.subn(rf"(?mi)^{key}=\S*$", rf"{key}={SECONDS}{_MARK}\g<0>", text)
        if conf.get(key) and not lines:
            raise MusterError(
                f"Refused: {key} is set in a file that slurm.conf includes, so it cannot be raised while Slurm's "
                "daemons are away. Move it to slurm_conf, and run site.yml."
            )
        if not lines:
            text += f"{key}={SECONDS}{_MARK}{_NO_LINE}\n"
    return {**files, "slurm.conf": text}


def findings(files: Mapping[str, str]) -> Iterator[str]:
    """For doctor, on the primary controller."""
    if keys := raised_in(files):
        yield (
            f"A day-two playbook has raised {' and '.join(sorted(keys))}, so a failed host goes unnoticed for hours. "
            "Unless that run goes on, run it again, or run site.yml."
        )
