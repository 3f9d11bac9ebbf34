"""Grid Engine's commands. qconf takes many switches at once, which is what keeps a large join to a few processes."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..._core.batches import batched
from ..._core.errors import MusterError, some_of
from ..._core.files import read_text
from ..._core.runner import SYSTEM_PATH, Reply, Runner
from . import replies
from .complexes import Complex, ComplexTable

DEBIAN_ROOT = "/var/lib/gridengine"
_DEBIAN_PROGRAMS = "/usr/lib/gridengine"
_PER_COMMAND = 250
_NAMES_DIFFER = "commlib error: access denied"
# For each kind of object: the switch that lists them, the one that shows one, and the key of its name.
_KINDS = {
    "group": ("-shgrpl", "-shgrp", "group_name"),
    "queue": ("-sql", "-sq", "qname"),
    "pe": ("-spl", "-sp", "pe_name"),
    "userset": ("-sul", "-su", "name"),
}


class UnresolvedError(MusterError):
    def __init__(self, hosts: Sequence[str]) -> None:
        super().__init__(f"Grid Engine cannot resolve {some_of(hosts)}. Add it to DNS or /etc/hosts.")
        self.hosts = hosts


def batches(items: Iterable[str]) -> list[list[str]]:
    return batched(items, _PER_COMMAND)


def search_path(root: str | None) -> str:
    if not root:
        return f"{SYSTEM_PATH}:{os.environ.get('PATH', '')}"
    return ":".join(map(str, sorted(Path(root).glob("bin/*")))) or f"{root}/bin/*"


def debian_defaults(qconf: str | None, path: Path = Path("/etc/default/gridengine")) -> dict[str, str]:
    """What Debian's wrapper would set, if `qconf` is that. It takes nine times as long as the command that it starts.

    Empty too if the site has put more than plain settings in that file, which the wrapper must then read.
    """
    if not qconf or Path(qconf).resolve().name != "gridengine-wrapper":
        return {}
    settings = {"SGE_ROOT": DEBIAN_ROOT, "SGE_CELL": "default"}
    for line in map(str.strip, (read_text(path) or "").splitlines()):
        if plain := re.fullmatch(r"(SGE_ROOT|SGE_CELL)=([\w./-]+)", line):
            settings[plain[1]] = plain[2]
        elif line and not line.startswith(("#", "SGE_START_", "SGE_ARCH=")):
            return {}
    return settings


class GridEngine:
    def __init__(self, runner: Runner, root: str | None = None, cell: str | None = None) -> None:
        self._runner, self._path = runner, search_path(root)
        self._environment = {name: value for name, value in os.environ.items() if name.startswith("SGE_")}
        # A wrapped line cannot be read back exactly: qconf also breaks it after a comma in a command's arguments.
        self._environment["SGE_SINGLE_LINE"] = "1"
        self._environment |= {name: value for name, value in (("SGE_ROOT", root), ("SGE_CELL", cell)) if value}
        if not root and (defaults := debian_defaults(shutil.which("qconf", path=self._path))):
            self._path, self._environment = _DEBIAN_PROGRAMS, {**defaults, **self._environment}

    def names(self, switch: str) -> list[str]:
        """The names that a switch of qconf lists. An empty list exits 1 as a dead master does, so the words decide."""
        reply = self._run("qconf", switch)
        return [] if re.search(r"^no .* defined", reply.stderr + reply.stdout, re.M) else self._output(reply).split()

    def disputes_names(self) -> bool:
        """Whether the master turns this host away over a name. It looks its own up only when it starts."""
        return _NAMES_DIFFER in self._run("qconf", "-sh").stderr

    def template(self, kind: str) -> dict[str, str]:
        """The attributes of a new queue or parallel environment, which differ between vendors."""
        if kind == "queue":
            printed = self.show("-sq")
        else:
            # Only an editor is shown this one. qconf then fails, and adds nothing, since the file is unchanged.
            reply = self._run("qconf", "-ap", "template", editor="cat")
            printed = reply.stdout if "pe_name" in reply.stdout else self._output(reply)
        (found,) = replies.parse_objects(printed, _KINDS[kind][2]).values()
        return found

    def objects(self, kind: str) -> dict[str, dict[str, str]]:
        listing, showing, key = _KINDS[kind]
        found: dict[str, dict[str, str]] = {}
        for batch in batches(self.names(listing)):
            found |= replies.parse_objects(self.show(*(word for name in batch for word in (showing, name))), key)
        return found

    def hosts(self) -> tuple[dict[str, dict[str, str]], list[str]]:
        """The execution hosts, and those among them whose names no longer resolve, at each of which qconf stops."""
        found: dict[str, dict[str, str]] = {}
        unresolved = []
        for batch in batches(self.names("-sel")):
            while batch:
                reply = self._run("qconf", *(word for name in batch for word in ("-se", name)))
                lost = next((name for name in batch if f'resolve hostname "{name}"' in reply.stderr), None)
                found |= replies.parse_objects(reply.stdout if lost else self._output(reply), "hostname")
                if not lost:
                    break
                unresolved.append(lost)
                batch = batch[batch.index(lost) + 1 :]
        values = replies.parse_qhost(self._output(self._run("qhost", "-xml", "-F"))) if unresolved else {}
        for name in unresolved:
            found[name] = {"hostname": name, "complex_values": values.get(name) or "NONE"}
        return found, unresolved

    def show(self, *arguments: str) -> str:
        return self._output(self._run("qconf", *arguments))

    def complexes(self) -> ComplexTable:
        return ComplexTable.parse(self.show("-sc"))

    def replace_complexes(self, table: ComplexTable, complexes: Iterable[Complex]) -> None:
        self.submit("-Mc", [table.text(complexes)])

    def activity(self) -> tuple[list[replies.QueueInstance], list[replies.Job]]:
        # The states are named, since a site's sge_qstat file may hide some. -ext adds the project and drops the
        # times, which -pri puts back.
        printed = self._output(self._run("qstat", "-xml", "-f", "-r", "-ext", "-pri", "-u", "*", "-s", "prs"))
        return replies.parse_qstat(printed)

    def not_yet_due(self) -> set[str]:
        """The jobs whose start time lies ahead. Their state is a plain qw."""
        return replies.parse_job_numbers(self._output(self._run("qstat", "-xml", "-u", "*", "-s", "ha")))

    def task_concurrency(self, job_ids: Iterable[str]) -> dict[str, int]:
        """Each array's -tc. A job that has ended meanwhile is left out, and fails the command."""
        found = {}
        for batch in batches(sorted({job_id.partition(".")[0] for job_id in job_ids})):
            for block in re.split(r"(?m)^job_number: +", self._run("qstat", "-j", ",".join(batch)).stdout)[1:]:
                if most := re.search(r"(?m)^(?:maximum concurrency|task_concurrency): +([0-9]+)", block):
                    found[block.split()[0]] = int(most[1])
        return found

    def reservations(self) -> dict[str, list[str]]:
        """Each advance reservation's hosts, whether it has begun or not."""
        found: dict[str, list[str]] = {}
        for batch in batches(replies.parse_reservations(self._output(self._run("qrstat", "-xml", "-u", "*")))):
            found |= replies.parse_reservations(self._output(self._run("qrstat", "-xml", "-ar", ",".join(batch))))
        return found

    def quota_sets(self) -> str:
        return self.show("-srqs") if self.names("-srqsl") else ""

    def change(self, *arguments: str, program: str = "qconf") -> None:
        reply = self._run(program, *arguments, changing=True)
        unresolved = re.findall(r'resolve host(?:name)? "([^"]+)"', reply.stderr + reply.stdout)
        # -ah exits 0 all the same.
        if unresolved and (reply.status or "-ah" in arguments):
            raise UnresolvedError(unresolved)
        self._output(reply)

    def submit(self, switch: str, texts: Sequence[str]) -> None:
        """Runs qconf with a switch that reads an object from a file, once for each text."""
        with tempfile.TemporaryDirectory(prefix="muster-") as folder:
            paths = [Path(folder, str(number)) for number in range(len(texts))]
            for path, text in zip(paths, texts):
                path.write_text(text, encoding="utf-8")
            for batch in batches(map(str, paths)):
                self.change(*(word for path in batch for word in (switch, path)))

    def configure_host(self, host: str, text: str, is_new: bool) -> None:
        """Sets a host's own configuration. qconf takes the host from the file's name."""
        with tempfile.TemporaryDirectory(prefix="muster-") as folder:
            Path(folder, host).write_text(text, encoding="utf-8")
            self.change("-Aconf" if is_new else "-Mconf", str(Path(folder, host)))

    def _run(self, program: str, *arguments: str, changing: bool = False, editor: str = "") -> Reply:
        found = shutil.which(program, path=self._path)
        if not found:
            raise MusterError(
                f"Grid Engine's {program} is not in {self._path}. Install gridengine-client, or give root."
            )
        environment = {**self._environment, "EDITOR": editor} if editor else self._environment
        return self._runner.run([found, *arguments], changing=changing, environment=environment, timeout=90)

    @staticmethod
    def _output(reply: Reply) -> str:
        if reply.status:
            fix = ""
            if _NAMES_DIFFER in reply.stderr:
                fix = " Make /etc/hosts and DNS agree on those names, off the loopback, and restart sge_qmaster."
            elif "commlib" in reply.stderr:
                fix = " Start sge_qmaster, and check that both hosts agree on each other's names."
            # Word of what went well comes first, on the same stream.
            said = [
                line
                for line in (reply.stderr or reply.stdout).splitlines()
                if not re.match(r"\S+@\S+ (add|mod|rem|cha)", line)
            ]
            raise MusterError(f"Grid Engine said: {' '.join(said)[-400:] or reply.words}.{fix}")
        return reply.stdout
