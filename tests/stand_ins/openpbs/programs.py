"""The stand-in's daemons and commands as they run on lab hosts, chosen by the name that they are called by."""

import getpass
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from .commands import PROGRAMS, with_server_down
from .server import PbsError, Server

HOME = Path("/var/spool/pbs")
STATE = HOME / "datastore/state.json"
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


def save(state):
    STATE.with_suffix(".new").write_text(json.dumps({key: state[key] for key in KEPT}))
    STATE.with_suffix(".new").replace(STATE)


def scheduler_runs():
    with suppress(OSError):
        pid = (HOME / "sched_priv/sched.lock").read_text().strip()
        return "pbs_sched" in Path("/proc", pid, "cmdline").read_text()
    return False


def account_for(server, ended):
    log = HOME / "server_priv/accounting" / time.strftime("%Y%m%d")
    log.parent.mkdir(exist_ok=True)
    for key in set(ended) & server.jobs.keys():
        with log.open("a") as lines:
            lines.write(f"{time.strftime('%m/%d/%Y %T')};E;{key};user={server.jobs.pop(key)['user']} Exit_status=0\n")


def carry_out(server, request):
    program = request["program"]
    try:
        server.check_caller(request["host"])
    except PbsError as error:
        return error.code % 256, "", f"{program}: {error}\n"
    place = {"host": request["host"], "folder": request["folder"]} if program == "qsub" else {}
    return PROGRAMS[program](server, request["arguments"], request["stdin"], request["user"], **place)


def serve():
    server, heard = Server(socket.gethostname(), resolve), {}
    STATE.parent.mkdir(exist_ok=True)
    (STATE.parent / "PG_VERSION").touch()
    (STATE.parent / "postmaster.opts").write_text(f'/opt/pbs/pgsql/bin/postgres "-D" "{STATE.parent}" "-p" "15007"\n')
    vars(server).update(json.loads(STATE.read_text()) if STATE.exists() else {})
    server.restart()
    # A scheduler that has just connected runs cycles while the MoMs come back.
    scheduler_absent = time.time()
    with socket.create_server(("", 15001)) as listener:
        while True:
            with suppress(OSError, ValueError), listener.accept()[0] as channel, channel.makefile("rw") as stream:
                request = json.loads(stream.readline())
                server.moms = {name: report for name, report in server.moms.items() if time.time() - heard[name] < 5}
                if mom := request.get("mom"):
                    server.moms[mom], heard[mom] = request["report"], time.time()
                    account_for(server, request["ended"])
                    for key in server.jobs.keys() & set(request["requeued"]):
                        server.jobs[key].pop("node", None)
                    known = any(node["Mom"].partition(".")[0] == mom for node in server.nodes.values())
                    answer = {key: server.jobs[key] for key in server.jobs_on(mom)} if known else None
                else:
                    answer = carry_out(server, request)
                if not scheduler_runs():
                    scheduler_absent = time.time()
                else:
                    server.scheduled = None if time.time() - scheduler_absent < 2 else server.scheduled
                    server.schedule()
                save(vars(server))
                stream.write(json.dumps(answer) + "\n")


def deliver(key, job, config):
    """No user has a key for scp, so output arrives only on this host, or where the first matching $usecp says."""
    spooled, target = HOME / "spool" / f"{key}.OU", job["output"]
    rules = re.findall(r"(?m)^\$usecp\s+([^\s:]+):(\S+)\s+(\S+)", config)
    copies = [
        new + target.removeprefix(old)
        for hosts, old, new in rules
        if fnmatch(job["host"], hosts) and target.startswith(old)
    ]
    if job["host"] == socket.gethostname():
        copies.append(target)
    if copies and not subprocess.run(["cp", spooled, copies[0]], user=job["user"], check=False).returncode:
        spooled.unlink()
    else:
        spooled.replace(HOME / "undelivered" / spooled.name)


def past_the_prologue(prologues, key):
    """Status 0 lets the job start, and any but 1 requeues it. The stand-in knows no prologue that aborts a job."""
    path = HOME / "mom_priv/prologue"
    if path.exists() and key not in prologues:
        prologues[key] = subprocess.Popen([path, key])  # pylint: disable=consider-using-with
    assert key not in prologues or prologues[key].poll() != 1
    return key not in prologues or prologues[key].poll() == 0


def run_jobs():
    """As the real MoM's do, its jobs end with it. It reads its configuration at its start and on SIGHUP."""
    running, started, folder = {}, {}, HOME / "mom_priv/jobs"
    # A restored server may believe that one of these still runs, which does not start it again.
    finished, prologues = set(), {}
    report = {"arch": "linux", "ncpus": str(os.cpu_count())}
    log, known = HOME / "mom_logs" / time.strftime("%Y%m%d"), False
    for each in (log.parent, HOME / "spool", HOME / "undelivered"):
        each.mkdir(exist_ok=True)
    config = [(HOME / "mom_priv/config").read_text()]
    signal.signal(signal.SIGHUP, lambda *caught: config.append((HOME / "mom_priv/config").read_text()))
    with socket.create_server(("", 15002)), log.open("a", buffering=1) as lines:
        while True:
            time.sleep(0.3)
            ended = [key for key, job in running.items() if job.poll() is not None]
            for key in started.keys() & set(ended):
                deliver(key, started.pop(key), config[-1])
                finished.add(key)
            with suppress(OSError, ValueError):
                requeued = [key for key, each in prologues.items() if each.poll()]
                jobs = ask({"mom": socket.gethostname(), "report": report, "ended": ended, "requeued": requeued})
                prologues = {key: each for key, each in prologues.items() if key not in requeued}
                if jobs is not None and not known:
                    lines.write(f"{time.strftime('%m/%d/%Y %T')};0002;pbs_mom;Svr;pbs_mom;ReplyHello from server\n")
                known, jobs = jobs is not None, jobs or {}
                for key in running.keys() - jobs.keys():
                    running.pop(key).kill()
                    (folder / f"{key}.JB").unlink()
                for key in filter(partial(past_the_prologue, prologues), jobs.keys() - running.keys() - finished):
                    (folder / f"{key}.JB").touch()
                    started[key] = job = jobs[key]
                    with (HOME / "spool" / f"{key}.OU").open("w") as out:
                        running[key] = subprocess.Popen(
                            job["command"], user=job["user"], env={**os.environ, "PBS_JOBID": key}, stdout=out
                        )  # pylint: disable=consider-using-with


def single_user_postgres():
    """Knows the two statements on the job counter, which holds the number of the next job."""
    state = json.loads(STATE.read_text())
    for statement in sys.stdin:
        if update := re.match(r"UPDATE pbs.server SET sv_jobidnumber = (\d+)", statement):
            state["serial"] = int(update[1]) - 1
            save(state)
        elif statement.startswith("SELECT sv_jobidnumber FROM pbs.server"):
            print(f'\t 1: sv_jobidnumber = "{state["serial"] + 1}"\t(typeid = 20, len = 8, typmod = -1, byval = t)')
        elif statement.strip():
            sys.exit(f"FATAL:  The stand-in does not know {statement}")


def main():
    program = Path(sys.argv[0]).name
    if program == "postgres":
        single_user_postgres()
        return
    if program in PROGRAMS:
        stdin = sys.stdin.read() if program == "qmgr" and "-c" not in sys.argv else ""
        caller = {"user": getpass.getuser(), "host": socket.gethostname(), "folder": str(Path.cwd())}
        try:
            status, out, err = ask({"program": program, "arguments": sys.argv[1:], "stdin": stdin, **caller})
        except (OSError, ValueError):
            status, out, err = with_server_down(program, "head")
        sys.stdout.write(out)
        sys.stderr.write(err)
        sys.exit(status)
    daemon = program.removeprefix("pbs_")
    signal.signal(signal.SIGHUP, lambda *caught: (HOME / f"{daemon}_priv/reread").touch())
    (HOME / f"{daemon}_priv/{daemon}.lock").write_text(f"{os.getpid()}\n")
    {"server": serve, "mom": run_jobs, "sched": lambda: time.sleep(10**8)}[daemon]()
