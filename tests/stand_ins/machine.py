"""What unit tests pass in: a clock that does not wait, and commands that are functions."""

from pathlib import Path

from ansible_collections.muster.hpc.plugins.module_utils._core.clock import Clock
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply, Runner


class InstantClock(Clock):
    def __init__(self, now=1_800_000_000.0):
        self.seconds = now

    def now(self):
        return self.seconds

    monotonic = now

    def sleep(self, seconds):
        self.seconds += seconds


class ScriptedRunner(Runner):
    """`programs` maps a program's name to a function of its arguments and its environment, with `stdin`.

    Any other is an error.
    """

    def __init__(self, **programs):
        super().__init__(journal=lambda line: None)
        self.programs, self.commands = programs, []

    def run(self, command, *, changing=False, stdin="", environment=None, timeout=60):
        self.commands.append([Path(command[0]).name, *command[1:]])
        answer = self.programs[Path(command[0]).name](list(command[1:]), {**(environment or {}), "stdin": stdin})
        return answer if isinstance(answer, Reply) else Reply(0, answer)


def fake_prefix(folder, programs):
    """Empty programs, for code that looks one up before the runner answers for it."""
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    (folder / "etc").mkdir(exist_ok=True)
    for name in programs:
        (folder / "bin" / name).touch(mode=0o755)
    return str(folder)
