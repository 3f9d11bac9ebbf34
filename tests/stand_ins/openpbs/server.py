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
}
ERRORS = {
    15002: "Undefined attribute ",
    15003: "",
    15004: "Invalid request",
    15014: "Illegal attribute or resource value",
    15018: "Unknown queue",
    15027: "Cannot delete busy object",
    15035: "Unknown resource",
    15055: "Duplicate entry in list ",
    15062: "Unknown node ",
    15064: "Server has no node list",
    15066: "Node name already exists",
    15174: "Resource busy on job",
    15067: "Illegal value for node state",
}
SETTABLE = {
    "server": {
        "node_group_enable": "boolean",
        "node_group_key": "string",
        "scheduling": "boolean",
        "flatuid": "boolean",
    },
    "sched": {"only_explicit_psets": "boolean", "do_not_span_psets": "boolean"},
    "queue": {"queue_type": "string", "enabled": "boolean", "started": "boolean", "max_run": "string"},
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
        "string_array": lambda: ",".join(item.strip() for item in text.split(",")),
    }
    return forms[kind]() if kind in forms else text


def cpus_of(job):
    """Its scheduler runs jobs of one chunk, and counts only processors."""
    return int([*re.findall(r"ncpus=(\d+)", job["select"]), 1][0])


class Server:
    def __init__(self, name, resolve):
        """`resolve` gives a host's canonical name, or None."""
        self.name, self.resolve, self.writes, self.serial = name, resolve, 0, 0
        self.nodes, self.resources, self.jobs, self.moms = {}, {}, {}, {}
        self.objects = {
            "server": {name: {"server_state": "Active", "scheduling": "True", "default_queue": "workq"}},
            "sched": {"default": {"sched_host": name, "scheduling": "True"}},
            "queue": {"workq": {"queue_type": "Execution", "enabled": "True", "started": "True"}},
            "hook": {},
        }

    def restart(self):
        """Resources survive, and offline and the comment do not."""
        self.moms = {}
        for node in self.nodes.values():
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

    def set_object(self, kind, name, settings):
        if any(key not in SETTABLE[kind] for key, sign, value in settings):
            raise PbsError(15002)
        attributes = self.objects[kind].setdefault(name or next(iter(self.objects[kind])), {})
        attributes.update({key: stored(value, SETTABLE[kind][key]) for key, sign, value in settings})

    def submit(self, user, command, name="STDIN", select="1:ncpus=1", held=False):
        self.serial += 1
        key = f"{self.serial}.{self.name}"
        self.jobs[key] = {"user": user, "command": command, "name": name, "select": select, "held": held}
        self.jobs[key]["times"] = {"qtime": time.ctime()}
        return key

    def schedule(self):
        for job in (job for job in self.jobs.values() if "node" not in job and not job["held"]):
            wanted = re.search(r"(?:host|vnode)=([^:+]+)", job["select"])
            free = (name for name in self.nodes if self._has_room(name, cpus_of(job)))
            if node := next((name for name in free if not wanted or wanted[1] == name), None):
                job["node"] = node
                job["times"]["stime"] = time.ctime()

    def _has_room(self, name, cpus):
        shown = self.shown(name)
        left = int(shown["resources_available"].get("ncpus", 1)) - int(shown["resources_assigned"].get("ncpus", 0))
        return shown["state"] == "free" and left >= cpus
