"""The node manager."""

import json
import os
import pwd
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from .web import Refusal, post, serve


class Agent:
    def __init__(self, config_path, name, switches_user=True):
        self.path, self.name, self.switches_user = Path(config_path), name, switches_user
        self.config = json.loads(self.path.read_text())
        # Jobs to their users. Processes by task alone, as the real agent keeps them.
        self.jobs, self.tasks, self.seen, self.counters = {}, {}, [], None
        # By action: "lose" its next reply, or a Refusal.
        self.faults = {}

    def listen(self):
        own = urlsplit(self.config["ListeningUri"])
        files = (
            (self.config["CertificateChainFile"], self.config["PrivateKeyFile"]) if own.scheme == "https" else (None,)
        )
        return serve(self.answer, own.hostname, own.port, *files)

    def answer(self, request, raw):
        first, node, action = request.path.split("/")[1:4]
        if first != "api":
            raise Refusal(404, "Not found")
        if request.headers.get("AuthenticationKey", "") != self.config.get("ClusterAuthenticationKey", ""):
            raise Refusal(401, "")
        if node.lower() not in (self.name.lower(), "localhost"):
            raise Refusal(500, f"Relaying to {node} failed")
        if not hasattr(self, f"do_{action}"):
            raise Refusal(404, "Cannot find the method")
        self.seen.append(action)
        if isinstance(fault := self.faults.pop(action, None), Refusal):
            raise fault
        try:
            reply = getattr(self, f"do_{action}")(json.loads(raw), request.headers.get("CallbackURI", ""))
        except (ValueError, KeyError, TypeError):
            raise Refusal(500, "cannot get value from json object") from None
        if fault:
            raise Refusal(None, "")
        return reply

    def do_startjobandtask(self, body, callback):
        user, environment = body.get("m_Item3", ""), body["m_Item2"].get("environmentVariables", {})
        is_admin = environment.get("CCP_ISADMIN") == "1" and environment.get("CCP_MAP_ADMIN_USER") != "1"
        user = (
            "root"
            if is_admin or user in ("", "NT AUTHORITY\\SYSTEM")
            else {"root": "hpc_faked_root"}.get(user, user.rpartition("\\")[2])
        )
        missing = self.switches_user and subprocess.run(["id", user], capture_output=True, check=False).returncode
        if status := missing and subprocess.run(["useradd", "--create-home", user], check=False).returncode:
            raise Refusal(500, f"Create user {user} failed with error code {status}")
        self.jobs[body["m_Item1"]["JobId"]] = user
        return self.do_starttask(body, callback)

    def do_starttask(self, body, callback):
        job, task, start = body["m_Item1"]["JobId"], body["m_Item1"]["TaskId"], body["m_Item2"]
        if job not in self.jobs:
            raise Refusal(500, f"Job {job} was not started on this node.")
        if not all(isinstance(each, int) and each < 2**31 for each in (job, task, start["taskRequeueCount"])):
            raise ValueError
        if task not in self.tasks and start.get("commandLine"):
            self.tasks[task] = {"job": job, "output": b"", "callback": callback, "process": self._spawn(job, start)}
            threading.Thread(target=self._follow, args=(task, start), daemon=True).start()

    def do_endtask(self, body, callback):
        if not (own := self.tasks.get(body["TaskId"])):
            return None
        grace = body["TaskCancelGracePeriod"]
        own.update(code=171, callback=callback if grace else "")
        self._signal(own, signal.SIGINT if grace else signal.SIGKILL)
        threading.Timer(grace, self._signal, (own, signal.SIGKILL)).start()
        return {"TaskId": body["TaskId"], "ExitCode": 171, "Exited": not grace}

    def do_endjob(self, body, callback):
        ended = {task: own for task, own in list(self.tasks.items()) if own["job"] == body["JobId"]}
        for own in ended.values():
            own.update(code=170, callback="")
            self._signal(own, signal.SIGKILL)
        return self.jobs.pop(body["JobId"], None) and {
            "JobId": body["JobId"],
            "Tasks": [{"TaskId": task} for task in ended],
        }

    def do_peektaskoutput(self, body, callback):
        own = self.tasks.get(body["TaskId"]) if body["JobId"] in self.jobs else None
        return f"STDOUT:\n{own['output'][-5000:].decode(errors='replace')}\nSTDERR:\n" if own else ""

    def do_ping(self, body, callback):
        self._store(HeartbeatUri=callback)

    def do_metric(self, body, callback):
        self._store(MetricUri=callback)

    def do_metricconfig(self, body, callback):
        self.counters = [
            (each["Path"], int(each["MetricId"]), int(each["InstanceId"])) for each in body["MetricCounters"]
        ]
        self._store(MetricUri=callback)

    def report(self, setting, body):
        heads = (urlsplit(uri).hostname for uri in self.config["NamingServiceUri"])
        with suppress(OSError, ValueError):
            return self._post(self.config.get(setting, "").replace("{0}", next(heads)), body)
        return None

    def _store(self, **settings):
        """From memory and into a new file, so an edit made since the start is lost, and so is the mode."""
        self.config.update(settings)
        self.path.unlink()
        self.path.write_text(json.dumps(self.config))

    def _post(self, url, body):
        return post(url, body, AuthenticationKey=self.config.get("ClusterAuthenticationKey", ""))

    def _spawn(self, job, start):
        account = pwd.getpwnam(self.jobs[job]) if self.switches_user else pwd.getpwuid(os.getuid())
        script = f"cd {start.get('workingDirectory') or account.pw_dir} || exit 172\n{start['commandLine']}"
        environment = {"PATH": os.environ["PATH"], **start.get("environmentVariables", {})}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # pylint: disable-next=consider-using-with
        return subprocess.Popen(
            ["bash", "-c", script], user=account.pw_uid, env=environment, start_new_session=True, **streams
        )

    def _follow(self, task, start):
        own, order = self.tasks[task], 0
        while True:
            with own["process"] as process:
                while piece := process.stdout.read1(1023):
                    own["output"] += piece
                    order += self._send_output(start, order, piece, False)
            if process.returncode != 253:
                break
            own["process"] = self._spawn(own["job"], start)
        self._send_output(start, order, b"", True)
        del self.tasks[task]
        info = {"TaskId": task, "ExitCode": own.get("code", process.returncode), "Exited": True}
        info["Message"] = f"STDOUT: {own['output'][:1500].decode(errors='replace')}\nSTDERR: "
        with suppress(OSError, ValueError):
            self._post(
                self.config.get("TaskCompletionUri") or own["callback"],
                {"JobId": own["job"], "NodeName": self.name.upper(), "TaskInfo": info},
            )

    def _send_output(self, start, order, piece, last):
        if start.get("stdout", "").startswith("http"):
            with suppress(OSError):
                post(
                    start["stdout"],
                    {
                        "NodeName": self.name.upper(),
                        "Order": order,
                        "Content": piece.decode(errors="replace"),
                        "Eof": last,
                    },
                )
        return 1

    @staticmethod
    def _signal(own, number):
        with suppress(ProcessLookupError):
            os.killpg(own["process"].pid, number)


def main():
    agent, started = Agent(sys.argv[1], socket.gethostname().partition(".")[0]), time.time()
    with Path("/var/log/hpcagent-starts").open("a", encoding="utf-8") as log:
        log.write("with a key\n" if agent.config.get("ClusterAuthenticationKey") else "open to all\n")
    agent.listen()
    while True:
        agent.report("RegisterUri", {"NodeName": agent.name.upper()})
        agent.report("HeartbeatUri", {"Name": agent.name.upper(), "Started": started})
        time.sleep(0.5)


if __name__ == "__main__":
    main()
