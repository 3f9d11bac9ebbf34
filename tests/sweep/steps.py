"""Names for the commands and file writes of a change, from Python's audit events. The product needs no hook for it."""

import os
import re
import threading
from collections import Counter
from pathlib import Path

_WRITES = {"os.rename": ("write", 1), "os.symlink": ("link", 1), "os.remove": ("remove", 0), "open": ("write", 0)}
_TEMPORARY = re.compile(r"/(proc|dev|tmp|var/tmp|var/cache/muster-shadow)\b.*|.*/\.[^/]*|.*\.pyc.*|[^/].*")
_CHANGES = re.compile(
    r"write|link|remove|scontrol (update|reconfigure|delete|create)|systemctl (?!show|is-)|sbatch|srun|scancel|cp"
)
_SLURM = re.compile(r"s(control|queue|info|batch|run|cancel|acct|acctmgr|lurm\w+)|munged")


class Steps:
    """A step that is repeated with nothing changed in between, as a poll is, counts once."""

    def __init__(self):
        self.taken = []
        self._times, self._since_change, self._lock = Counter(), set(), threading.Lock()

    def see(self, event, arguments):
        """The name of the step that this event is about to take, if it is one."""
        if event == "subprocess.Popen":
            label = _command([os.fsdecode(word) for word in arguments[1]])
        elif event in _WRITES:
            label = _write(event, arguments)
        else:
            return None
        changes = changes_something(label)
        with self._lock:
            if not label or (label in self._since_change and not changes):
                return None
            self._since_change = {label} if changes else self._since_change | {label}
            self._times[label] += 1
            self.taken.append(f"{label} #{self._times[label]}")
            return self.taken[-1]


def changes_something(step):
    return bool(_CHANGES.match(step))


def _command(words):
    names = [Path(word).name if word.startswith("/") else word for word in words]
    place = "in a shadow: " if "nsenter" in names[:5] else ""
    if place:
        names = names[next((at for at, name in enumerate(names) if _SLURM.fullmatch(name)), names.index("nsenter")) :]
    elif names[0] in ("timeout", "prlimit"):
        names = names[next((at for at, name in enumerate(names) if _SLURM.fullmatch(name)), 0) :]
    verbs = (
        [name for name in names[1:] if re.fullmatch("[a-z]+", name)] if names[0] in ("scontrol", "systemctl") else []
    )
    return place + " ".join([names[0], *verbs[:2]])


def _write(event, arguments):
    verb, at = _WRITES[event]
    if isinstance(arguments[at], int) or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        return ""
    path = os.fsdecode(arguments[at])
    # A name with a time or a random part would differ in the next run.
    return "" if _TEMPORARY.fullmatch(path) else f"{verb} {re.sub(r'[0-9a-f]*[0-9]{3}[0-9a-f]*', 'N', path)}"
