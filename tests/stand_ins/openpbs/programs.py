"""The stand-in's daemons and commands as they run on lab hosts, chosen by the name that they are called by."""

import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from .commands import PROGRAMS, with_server_down
from .server import Server

HOME = Path("/var/spool/pbs")
KEPT = ("nodes", "resources", "jobs", "objects", "serial")


def ask(request):
    conf = dict(line.split("=", 1) for line in Path("/etc/pbs.conf").read_text().split() if "=" in line)
    with socket.create_connection((conf["PBS_SERVER"], 15001)) as channel, channel.makefile("rw") as stream:
        stream.write(json.dumps(request) + "\n")
        stream.flush()
        return json.loads(stream.readline())


def resolve(name):
    with suppress(OSError):
        return socket.getaddrinfo(name, None, flags=socket.AI_CANONNAME)[0][3]
    return None


def serve():
    server, saved, heard = Server(socket.gethostname(), resolve), HOME / "datastore/state.json", {}
    saved.parent.mkdir(exist_ok=True)
    (saved.parent / "PG_VERSION").touch()
    vars(server).update(json.loads(saved.read_text()) if saved.exists() else {})
    server.restart()
    with socket.create_server(("", 15001)) as listener:
        while True:
            with suppress(OSError, ValueError), listener.accept()[0] as channel, channel.makefile("rw") as stream:
                request = json.loads(stream.readline())
                server.moms = {name: report for name, report in server.moms.items() if time.time() - heard[name] < 5}
                if mom := request.get("mom"):
                    server.moms[mom], heard[mom] = request["report"], time.time()
                    server.jobs = {key: job for key, job in server.jobs.items() if key not in request["ended"]}
                    server.schedule()
                    known = any(node["Mom"].partition(".")[0] == mom for node in server.nodes.values())
                    answer = {key: server.jobs[key] for key in server.jobs_on(mom)} if known else None
                else:
                    answer = PROGRAMS[request["program"]](
                        server, request["arguments"], request["stdin"], request["user"]
                    )
                saved.with_suffix(".new").write_text(json.dumps({key: getattr(server, key) for key in KEPT}))
                saved.with_suffix(".new").replace(saved)
                stream.write(json.dumps(answer) + "\n")


def run_jobs():
    """As the real MoM's do, its jobs end with it."""
    running, folder = {}, HOME / "mom_priv/jobs"
    report = {"arch": "linux", "ncpus": str(os.cpu_count())}
    log, known = HOME / "mom_logs" / time.strftime("%Y%m%d"), False
    log.parent.mkdir(exist_ok=True)
    with socket.create_server(("", 15002)), log.open("a", buffering=1) as lines:
        while True:
            time.sleep(0.3)
            ended = [key for key, job in running.items() if job.poll() is not None]
            with suppress(OSError, ValueError):
                jobs = ask({"mom": socket.gethostname(), "report": report, "ended": ended})
                if jobs is not None and not known:
                    lines.write(f"{time.strftime('%m/%d/%Y %T')};0002;pbs_mom;Svr;pbs_mom;ReplyHello from server\n")
                known, jobs = jobs is not None, jobs or {}
                for key in running.keys() - jobs.keys():
                    running.pop(key).kill()
                    (folder / f"{key}.JB").unlink()
                for key in jobs.keys() - running.keys():
                    (folder / f"{key}.JB").touch()
                    running[key] = subprocess.Popen(
                        jobs[key]["command"], user=jobs[key]["user"], env={**os.environ, "PBS_JOBID": key}
                    )  # pylint: disable=consider-using-with


def main():
    program = Path(sys.argv[0]).name
    if program in PROGRAMS:
        stdin = sys.stdin.read() if program == "qmgr" and "-c" not in sys.argv else ""
        try:
            status, out, err = ask(
                {"program": program, "arguments": sys.argv[1:], "stdin": stdin, "user": getpass.getuser()}
            )
        except (OSError, ValueError):
            status, out, err = with_server_down(program, "head")
        sys.stdout.write(out)
        sys.stderr.write(err)
        sys.exit(status)
    daemon = program.removeprefix("pbs_")
    signal.signal(signal.SIGHUP, lambda *caught: (HOME / f"{daemon}_priv/reread").touch())
    (HOME / f"{daemon}_priv/{daemon}.lock").write_text(f"{os.getpid()}\n")
    {"server": serve, "mom": run_jobs, "sched": lambda: time.sleep(10**8)}[daemon]()
