"""The server's objects, and the rules by which it changes them. It needs only the standard library."""

import re
import time

BUILT_IN = {
    "ncpus": "long hqnm",
    "mem": "size hqnm",
    "vmem": "size hqnm",
    "host": "string h",
    "vnode": "string h",
    "arch": "string hm",
    "walltime": "long",
    "place": "string",
    "nodect": "long q",
}
ERRORS = {
    15002: "Undefined attribute ",
    15003: "",
    15004: "Invalid request",
    15008: "Access from host not allowed, or unknown host",
    15014: "Illegal attribute or resource value",
    15018: "Unknown queue",
    15020: "Queue is not enabled",
    15023: "Bad UID for job execution",
    15026: "Cannot enable queue, incomplete definition",
    15025: "Queue already exists",
    15027: "Cannot delete busy object",
    15035: "Unknown resource",
    15055: "Duplicate entry in list ",
    15062: "Unknown node ",
    15064: "Server has no node list",
    15066: "Node name already exists",
    15174: "Resource busy on job",
    15067: "Illegal value for node state",
}
# A type that ends in a dot is that of the resource after the attribute's name.
LIMITS = {"max_run": "limit", "max_run_res": "limit.", "max_user_run": "long", "max_run_soft": "limit"}
LIMITS |= dict.fromkeys(("resources_max", "resources_default", "resources_available", "default_chunk"), ".")
SETTABLE = {
    "server": {
        **LIMITS,
        **dict.fromkeys(("acl_host_enable", "acl_host_moms_enable", "job_history_enable"), "boolean"),
        **dict.fromkeys(("acl_hosts", "managers"), "acl"),
        **dict.fromkeys(("default_queue", "comment"), "string"),
        "scheduler_iteration": "long",
        "job_history_duration": "time",
        "node_group_enable": "boolean",
        "node_group_key": "string",
        "scheduling": "boolean",
        "flatuid": "boolean",
    },
    "sched": {
        **dict.fromkeys(("only_explicit_psets", "do_not_span_psets", "scheduling"), "boolean"),
        "preempt_prio": "string",
    },
    "queue": {
        **LIMITS,
        **dict.fromkeys(("enabled", "started", "acl_user_enable"), "boolean"),
        **dict.fromkeys(("comment", "partition"), "string"),
        **{"queue_type": "queue_type", "Priority": "long", "acl_users": "acl", "route_destinations": "string_array"},
    },
    "hook": {"enabled": "boolean"},
}


class PbsError(Exception):
    def __init__(self, code, detail=""):
        super().__init__(f"{ERRORS[code]} {detail}" if detail else ERRORS[code])
        self.code = code


def stored(text, kind):
    patterns = {
        "long": r"-?\d+",
        "float": r"-?(\d+\.?\d*(e\d+)?|inf)",
        "size": r"\d+[kmgtp]?[bw]?",
        "boolean": "true|false|[tfyn01]",
        "time": r"\d+(:\d\d?){0,2}",
        "queue_type": "e|execution|r|route",
    }
    if not re.fullmatch(patterns.get(kind, "(?s).*"), text, re.IGNORECASE):
        raise PbsError(15014)
    if kind == "string" and text.startswith("@"):
        raise PbsError(15062)
    forms = {
        "long": lambda: str(int(text)),
        "float": lambda: f"{float(text):g}",
        "size": lambda: text.lower() if text[-1].lower() in "bw" else f"{text.lower()}b",
        "boolean": lambda: str(text[0].lower() in "ty1"),
        "time": lambda: as_time(text),
        "queue_type": lambda: {"e": "Execution", "r": "Route"}[text[0].lower()],
        "acl": lambda: ",".join(sorted((item.strip() for item in text.split(",")), reverse=True)),
        "string_array": lambda: ",".join(item.strip() for item in text.split(",")),
    }
    return forms[kind]() if kind in forms else text


def as_time(text):
    seconds = sum(int(part) * 60**at for at, part in enumerate(reversed(text.split(":"))))
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def cpus_of(job):
    """Its scheduler runs jobs of one chunk, and counts only processors."""
    return int([*re.findall(r"ncpus=(\d+)", job["select"]), 1][0])


class Server:
    def __init__(self, name, resolve):
        """`resolve` gives a host's canonical name, or None."""
        self.name, self.resolve, self.writes, self.serial = name, resolve, 0, 0
        self.nodes, self.resources, self.jobs, self.moms = {}, {}, {}, {}
        # The jobs as the last scheduling cycle left them, or None if a cycle has been asked for.
        self.scheduled = None
        own = {"server_state": "Active", "server_host": name, "scheduling": "True", "default_queue": "workq"}
        self.objects = {
            "server": {name: own},
            "sched": {"default": {"sched_host": name, "scheduling": "True"}},
            "queue": {"workq": {"queue_type": "Execution", "enabled": "True", "started": "True"}},
            "hook": {},
        }

    @property
    def settings(self):
        return self.objects["server"][self.name]

    def restart(self, keeps_offline=False):
        """Resources survive. Offline and the comment do so only in versions after 23.06.06."""
        self.moms, self.scheduled = {}, None
        for node in [] if keeps_offline else self.nodes.values():
            node.update(offline=False, comment="")

    def definition(self, name):
        known = {**{key: dict(zip(("type", "flag"), text.split())) for key, text in BUILT_IN.items()}, **self.resources}
        return next((each for key, each in known.items() if key.lower() == name.lower()), None)

    def jobs_on(self, name):
        return [key for key, job in self.jobs.items() if job.get("node") == name]

    def active_on(self, name):
        """A suspended job has given its node back, and is no longer listed there."""
        return [key for key in self.jobs_on(name) if not self.jobs[key].get("suspended")]

    def shown(self, name):
        """A node's attributes, in PBS's order."""
        node = self.nodes[name]
        report, jobs = self.moms.get(node["Mom"].partition(".")[0]), self.active_on(name)
        available = {**(report or {}), **node["resources"]}
        used = sum(cpus_of(self.jobs[key]) for key in jobs)
        full = jobs and used >= int(available.get("ncpus", 1))
        states = ["state-unknown", "down"] if report is None else []
        if node["offline"]:
            states.append("offline")
        if full:
            states.append("job-busy")
        optional = {"jobs": jobs, "comment": node["comment"], "queue": node["queue"], "resv": node.get("resv")}
        return {
            **{"Mom": node["Mom"], "Port": "15002", "ntype": "PBS", "state": ",".join(states) or "free"},
            **{key: value for key, value in optional.items() if value},
            "resources_available": dict(sorted(available.items())),
            "resources_assigned": {"ncpus": str(used)} if jobs else {},
        }

    def create_node(self, name, settings):
        if name in self.nodes:
            raise PbsError(15066)
        mom = self.resolve(next((value for key, sign, value in settings if key == "Mom"), name))
        if not mom:
            raise PbsError(15062)
        resources = {"host": mom.partition(".")[0].lower(), "vnode": name}
        self.nodes[name] = {"Mom": mom.lower(), "offline": False, "comment": "", "queue": "", "resources": resources}
        try:
            self.set_node(name, [each for each in settings if each[0] != "Mom"])
        except PbsError as error:
            # An unknown resource leaves a bare node behind.
            if error.code != 15035:
                del self.nodes[name]
            raise

    def set_node(self, name, settings):
        """One bad value voids them all."""
        if name not in self.nodes:
            raise PbsError(15062)
        node = {**self.nodes[name], "resources": dict(self.nodes[name]["resources"])}
        for key, sign, value in settings:
            kind, resource = key.partition(".")[::2]
            if kind == "resources_available":
                self._set_resource(node["resources"], resource, sign, value)
            elif key == "state" and value in ("offline", "free"):
                node["offline"] = value == "offline" and sign != "-="
            elif key == "comment" or (key == "queue" and (not value or value in self.objects["queue"])):
                node[key] = value
            else:
                read_only = kind in ("resources_assigned", "pcpus", "jobs", "Mom")
                raise PbsError({"state": 15067, "queue": 15018}.get(key, 15003 if read_only else 15002))
        self.nodes[name] = node
        self.writes += 1

    def _set_resource(self, values, name, sign, value):
        if name in ("host", "vnode"):
            raise PbsError(15003 if value else 15067)
        if not self.definition(name):
            raise PbsError(15035, f"resources_available.{name}")
        had = [item for item in values.get(name, "").split(",") if item]
        value = {"+=": ",".join([*had, value]), "-=": ",".join(item for item in had if item != value)}.get(sign, value)
        if value:
            values[name] = stored(value, self.definition(name)["type"])
        else:
            values.pop(name, None)

    def delete_node(self, name, settings):
        if name not in self.nodes:
            raise PbsError(15062)
        siblings = [key for key, node in self.nodes.items() if node["Mom"] == self.nodes[name]["Mom"]]
        if self.active_on(name) or self.nodes[name].get("resv") or (len(siblings) > 1 and siblings[0] == name):
            raise PbsError(15027)
        del self.nodes[name]
        self.writes += 1

    def create_resource(self, name, settings):
        if self.definition(name):
            raise PbsError(15055)
        self.resources[name] = self._defined({"type": "string"}, settings)

    def set_resource(self, name, settings):
        if name not in self.resources:
            raise PbsError(15004 if self.definition(name) else 15035)
        if any(f":{name}=" in job["select"] for job in self.jobs.values()):
            raise PbsError(15174)
        self.resources[name] = self._defined(self.resources[name], settings)

    def delete_resource(self, name, settings):
        self.set_resource(name, settings)
        del self.resources[name]
        for node in self.nodes.values():
            node["resources"].pop(name, None)

    @staticmethod
    def _defined(base, settings):
        new = {**base, **{key: value for key, sign, value in settings}}
        flag = set(new.get("flag", ""))
        counts = new["type"] in ("long", "float", "size")
        valid = counts or new["type"] in ("string", "string_array", "boolean")
        if (
            not valid
            or flag - set("hqnfmri")
            or (flag & set("nfq") and not counts)
            or ("n" in flag and "h" not in flag)
        ):
            raise PbsError(15014)
        return {"type": new["type"], **({"flag": "".join(each for each in "hqnfmri" if each in flag)} if flag else {})}

    def create_object(self, kind, name, settings):
        if name in self.objects[kind]:
            raise PbsError(15025)
        self.objects[kind][name] = self._changed(kind, {}, settings)

    def set_object(self, kind, name, settings):
        """One bad value voids them all."""
        name = name or next(iter(self.objects[kind]))
        if name not in self.objects[kind] and kind != "hook":
            raise PbsError(15018)
        has = self.objects[kind][name] = self._changed(kind, self.objects[kind].get(name, {}), settings)
        keys = {key for key, sign, value in settings}
        if "scheduling" in keys:
            self.settings["scheduling"] = self.objects["sched"]["default"]["scheduling"] = has["scheduling"]
        if keys & {"scheduling", "started"}:
            self.scheduled = None

    def delete_object(self, kind, name, settings):
        if name not in self.objects[kind]:
            raise PbsError(15018)
        if kind == "queue" and any(each.get("queue") == name for each in (*self.jobs.values(), *self.nodes.values())):
            raise PbsError(15027)
        del self.objects[kind][name]

    def _changed(self, kind, attributes, settings):
        new = dict(attributes)
        for key, sign, value in settings:
            had = [item for item in new.get(key, "").split(",") if item]
            if sign == "+=" and value in had:
                raise PbsError(15055)
            edits = {"+=": [*had, value], "-=": [item for item in had if item != value]}
            new[key] = self._attribute(kind, key, ",".join(edits.get(sign, [value])))
            if key == "default_queue" and value and value not in self.objects["queue"]:
                raise PbsError(15018)
            is_whole = new.get("queue_type") == "Execution" or (new.get("queue_type") and new.get("route_destinations"))
            if kind == "queue" and key == "enabled" and new[key] == "True" and not is_whole:
                raise PbsError(15026)
        return {key: value for key, value in new.items() if value}

    def _attribute(self, kind, key, text):
        name, resource = key.partition(".")[::2]
        form = SETTABLE[kind].get(name)
        if not form or form.endswith(".") != bool(resource):
            raise PbsError(15002)
        if resource and not self.definition(resource):
            raise PbsError(15035, key)
        of_resource = "time" if resource == "walltime" else self.definition(resource)["type"] if resource else "long"
        if not text or not form.startswith("limit"):
            return text and stored(text, of_resource if resource else form)
        limits = [re.fullmatch(r"\[([ougp]:[^=]+)=(.+)\]", each.strip()) for each in text.split(",")]
        if not all(limits):
            raise PbsError(15014)
        return ",".join(sorted(f"[{each[1]}={stored(each[2], of_resource)}]" for each in limits))

    def check_caller(self, host):
        is_node = any(node["Mom"].partition(".")[0] == host for node in self.nodes.values())
        is_listed = host in (self.name, *self.settings.get("acl_hosts", "").split(","))
        admits_nodes = self.settings.get("acl_host_moms_enable") == "True"
        if self.settings.get("acl_host_enable") == "True" and not (is_listed or (is_node and admits_nodes)):
            raise PbsError(15008)

    def submit(self, user, command, name="STDIN", select="1:ncpus=1", held=False, queue=None, host=None):
        queue, host = queue or self.settings["default_queue"], host or self.name
        self.check_caller(host)
        if host != self.name and self.settings.get("flatuid") != "True":
            raise PbsError(15023)
        if self.objects["queue"].get(queue, {}).get("enabled") != "True":
            raise PbsError(15020 if queue in self.objects["queue"] else 15018)
        self.serial += 1
        key = f"{self.serial}.{self.name}"
        self.jobs[key] = {"user": user, "command": command, "name": name, "select": select, "held": held}
        self.jobs[key] |= {"queue": queue, "host": host, "times": {"qtime": time.ctime()}}
        return key

    def schedule(self):
        """A cycle runs only if it was asked for, or a job has come, gone or changed. A node that opens starts none."""
        if self.scheduled == self._job_states() or self.settings["scheduling"] != "True":
            return
        for job in (job for job in self.jobs.values() if "node" not in job and not job["held"]):
            wanted = re.search(r"(?:host|vnode)=([^:+]+)", job["select"])
            free = (name for name in self.nodes if self._has_room(name, cpus_of(job)))
            is_started = self.objects["queue"][job["queue"]].get("started") == "True"
            if is_started and (node := next((name for name in free if not wanted or wanted[1] == name), None)):
                job["node"] = node
                job["times"]["stime"] = time.ctime()
        self.scheduled = self._job_states()

    def _job_states(self):
        return {key: (job.get("node"), job["held"]) for key, job in self.jobs.items()}

    def _has_room(self, name, cpus):
        shown = self.shown(name)
        left = int(shown["resources_available"].get("ncpus", 1)) - int(shown["resources_assigned"].get("ncpus", 0))
        return shown["state"] == "free" and left >= cpus
