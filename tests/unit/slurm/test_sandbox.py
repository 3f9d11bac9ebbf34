"""The shadow's sandbox, on the real kernel. Scenario upgrade has it in a user namespace, with Slurm's daemons."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow import sandbox as module
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow import scratch
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.sandbox import sandbox
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.view import Binaries

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or subprocess.run(["unshare", "--user", "--net", "true"], check=False).returncode != 0,
    reason="needs root, and namespaces",
)
CONNECT = "import socket, sys; to = eval(sys.argv[2]); socket.socket(int(sys.argv[1])).connect(to)"


def connects(run, server):
    command = ["/usr/bin/python3", "-c", CONNECT, str(int(server.family)), repr(server.getsockname())]
    return run(command) == 0


@pytest.mark.parametrize("kind", ["tcp", "abstract", "in view", "out of view"])
def test_no_server_of_the_host_can_be_reached(tmp_path, kind):
    (tmp_path / "shown").mkdir()
    addresses = {
        "tcp": ("127.0.0.1", 0),
        "abstract": f"\0muster-test-{os.getpid()}",
        "in view": str(tmp_path / "shown/s"),
        "out of view": str(tmp_path / "s"),
    }
    with socket.socket(socket.AF_INET if kind == "tcp" else socket.AF_UNIX) as server:
        server.bind(addresses[kind])
        server.listen()
        assert connects(subprocess.call, server)
        with sandbox(Binaries(), [tmp_path / "shown"]) as box:
            assert box.output(["/usr/bin/python3", "-c", "print(1)"]) == "1\n"
            assert not connects(lambda command: box.run(command).status, server)


def test_a_call_that_is_kept_waiting_stays_inside():
    with socket.create_server(("127.0.0.1", 0)) as server, sandbox(Binaries()) as box:
        box.keep_waiting([server.getsockname()[1]])
        assert any(connects(lambda command: box.run(command).status, server) for _try in range(100))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_root_inside_reads_what_is_shown_and_changes_nothing(tmp_path):
    file = tmp_path / "file"
    file.write_text("before")
    with sandbox(Binaries(), [tmp_path]) as box:
        assert box.output(["cat", str(file)]) == "before"
        assert "Read-only" in box.run(["rm", f"{tmp_path}/file"]).words
        assert box.run(["mount", "-o", "remount,bind,rw", f"/.host{tmp_path}"]).status
        assert box.run(["kill", "-0", str(os.getpid())]).status
        writable = [line.split()[1] for line in box.output(["cat", "/proc/mounts"]).splitlines() if " rw," in line]
        assert writable == ["/"]
    assert file.read_text() == "before"


def test_unpacked_packages_take_the_place_of_the_installed_and_the_sites_files_stay(tmp_path):
    host, unpacked = tmp_path / "host", tmp_path / "unpacked"
    new = unpacked / host.relative_to("/")
    for folder, names in ((host, ("both", "dropped", "site")), (new, ("both", "added"))):
        (folder / "lib").mkdir(parents=True)
        for name in names:
            (folder / "lib" / name).write_text("new" if folder == new else "old")
    (host / "lib/link").symlink_to("both")
    binaries = Binaries(unpacked, [host / "lib", host / "lib/both", host / "lib/dropped"])
    with sandbox(binaries, [host]) as box:
        listed = box.output(["sh", "-c", 'cd "$1"; grep . *', "sh", str(host / "lib")])
    assert listed.split() == ["added:new", "both:new", "link:new", "site:old"]


def test_nothing_is_left_when_the_run_is_killed(tmp_path):
    mark = f"9{os.getpid()}9"
    program = f"""
import time
from pathlib import Path
from {module.__name__} import Binaries, sandbox
from {scratch.__name__} import scratch_folder
with scratch_folder(Path({str(tmp_path)!r})) as folder, sandbox(Binaries(folder)) as box:
    (folder / "package").touch()
    box.start(["setsid", "--fork", "sleep", "{mark}"], Path("/log"))
    time.sleep(60)
"""

    def runs():
        return not subprocess.run(["pgrep", "-fx", f"sleep {mark}"], capture_output=True, check=False).returncode

    def soon(look):
        return any(look() or time.sleep(0.1) for _try in range(300))

    mounts = Path("/proc/mounts").read_text(encoding="utf-8").count("shadow ")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", program], env=environment) as run:
        assert soon(runs)
        assert list(tmp_path.iterdir())
        run.kill()
    assert soon(lambda: not runs() and not list(tmp_path.iterdir()))
    assert Path("/proc/mounts").read_text(encoding="utf-8").count("shadow ") == mounts
