"""Stands in for slurmrestd of any release, as a requests session. Each record has the form of its API version."""

import base64
import json
from types import SimpleNamespace

import requests

UNSET = 2**32 - 2
# When a job was submitted, unless a test says otherwise.
T = 1_700_000_000


def wrapped(number):
    return {"set": number is not None, "infinite": False, "number": number or 0}


def node(version, name, state=("IDLE",), *, allocated=0, load=150, reason="", gres="", used=""):
    record = {"name": name, "partitions": ["all"], "cpus": 8, "alloc_cpus": allocated, "reason": reason}
    record |= {"real_memory": 4096, "alloc_memory": 512 * allocated, "gres": gres, "gres_used": used}
    plain_load = UNSET if load is None else load
    if version == 38:
        states = {"state": state[0].lower(), "state_flags": list(state[1:])}
        return {**record, **states, "cpu_load": plain_load, "free_memory": 1024}
    load = wrapped(load) if version == 39 else plain_load
    return {**record, "state": list(state), "cpu_load": load, "free_mem": wrapped(1024)}


def partition(version, name, state="UP"):
    return {"name": name, **({"state": state} if version == 38 else {"partition": {"state": [state]}})}


def job(version, number, state="RUNNING", *, nodes="c1", submit=T, start=T + 100, end=T + 8000, code=0, **more):
    record = {"job_id": number, "name": f"job{number}", "user_id": 1001, "user_name": "ann", "account": "lab"}
    record |= {"partition": "all", "nodes": nodes, "state_reason": "None", "array_task_string": ""}
    record["tres_alloc_str"] = "cpu=2,mem=1G,node=1,billing=2,gres/gpu=1,gres/gpu:a100=1" if nodes else ""
    times = {"submit_time": submit, "eligible_time": submit, "start_time": start, "end_time": end}
    if version == 38:
        own = {"job_state": state, "array_job_id": 0, "array_task_id": None, "exit_code": code << 8, **times}
    else:
        own = {"job_state": state, "array_job_id": wrapped(0), "array_task_id": wrapped(None), **times}
        own["exit_code"] = wrapped(code << 8)
    if version >= 40:
        own |= {"job_state": [state], **{key: wrapped(moment) for key, moment in times.items()}}
        own["exit_code"] = {"status": ["ERROR" if code else "SUCCESS"], "return_code": wrapped(code)}
        own["exit_code"]["signal"] = {"id": wrapped(None), "name": ""}
    return {**record, **own, **more}


def accounted(version, number, state="COMPLETED", *, submit=T, start=T + 100, end=T + 200, suspended=0):
    code = {"status": ["SUCCESS"], "return_code": wrapped(0)} if version >= 40 else {"status": "SUCCESS"}
    return {
        **{"job_id": number, "name": f"job{number}", "user": "ann", "account": "lab", "partition": "all"},
        **{"nodes": "c1", "exit_code": code, "derived_exit_code": code},
        "state": {"current": [state] if version >= 40 else state},
        "time": {"submission": submit, "eligible": submit, "start": start, "end": end, "suspended": suspended},
        "tres": {"allocated": [{"type": "cpu", "name": "", "count": 2}, {"type": "mem", "name": "", "count": 1024}]},
    }


def ping(version, up):
    word = "UP" if up else "DOWN"
    if version >= 42:
        return {"hostname": "head", "responding": up, "primary": True, **({"pinged": word} if version < 45 else {})}
    return {"hostname": "head", "mode": "primary", "ping" if version == 38 else "pinged": word}


def _lies_in(record, since, until):
    times = record["time"]
    try:
        return times["eligible"] < until and (times["end"] or since) >= since
    except (KeyError, TypeError):
        # A test of odd records wants them served.
        return True


class Slurmrestd:
    """It is also the `scontrol token` that gives its tokens."""

    def __init__(self, clock, *versions):
        self.clock, self.versions, self.key, self.paths, self.tokens = clock, versions, "key1", [], 0
        self.listening, self.controller_up, self.database_up = True, True, True
        self.nodes, self.jobs, self.accounted = [node(max(versions), "c1")], [], []
        self.longest_query, self.query_seconds = UNSET, 0
        self.partitions, self.bodies = [partition(max(versions), "all")], {}

    def new_token(self, user, lifespan):
        self.tokens += 1
        claims = json.dumps({"sun": user, "exp": int(self.clock.now()) + lifespan}).encode()
        return f"head.{base64.urlsafe_b64encode(claims).decode()}.{self.key}"

    def get(self, url, params, headers, timeout, allow_redirects):
        assert timeout
        assert not allow_redirects
        assert "update_time" not in (params or {})
        if not self.listening:
            raise requests.ConnectionError("Connection refused")
        self.paths.append(path := url.partition(":6820")[2])
        status, reply = self._answer(path, headers["X-SLURM-USER-TOKEN"], params)
        body = self.bodies.get(path.rpartition("/")[2]) or json.dumps(reply).encode()
        return SimpleNamespace(status_code=status, content=body)

    def _answer(self, path, token, query):
        paths = [f"/{api}/v0.0.{version}/jobs" for api in ("slurm", "slurmdb") for version in self.versions]
        if path == "/openapi/v3":
            return 200, {"paths": dict.fromkeys(paths, "")}
        api, version, name = path.split("/")[1:]
        version, old = int(version[5:]), max(self.versions) < 42
        if version not in self.versions:
            return 404, "Unable to find requested URL endpoint"
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1]))
        refused = not token.endswith(self.key) or claims["exp"] <= self.clock.now()
        if name == "ping":
            return 200, {"pings": [ping(version, self.controller_up and (old or not refused))]}
        if refused:
            return 500 if old else 511, {name: [], "errors": [{"error": "Protocol authentication error"}]}
        if not (self.database_up if api == "slurmdb" else self.controller_up):
            status = 502 if not old else 200 if api == "slurmdb" else 500
            return status, {name: [], "errors": [{"error": "Unable to contact the daemon"}]}
        if api == "slurmdb":
            since, until = (int(query[key].removeprefix("uts")) for key in ("start_time", "end_time"))
            if min(since, until) < 1_000_000:
                return 422, {name: [], "errors": [{"error": "Failure parsing query parameters"}]}
            if until - since > self.longest_query:
                return 500, {name: [], "errors": [{"error": "Query result exceeds size limit"}]}
            self.clock.sleep(self.query_seconds)
            found = [each for each in self.accounted if _lies_in(each, since, until)]
            if cluster := query.get("cluster", "lab" if version >= 40 else None):
                found = [each for each in found if each.get("cluster", "lab") == cluster]
            return 200, {name: found, "errors": [{"error": "Nothing found"}] if old and not found else []}
        return 200, {"statistics": {"dbd_agent_queue_size": 0}} if name == "diag" else {name: getattr(self, name)}
