"""A Grid Engine master, as far as nodes and queues need one. It prints as 8.1.9 does, and knows no other command."""

import re
from pathlib import Path

from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply

COMPLEXES = """#name shortcut type relop requestable consumable default urgency
ccnodeid ccnodeid RESTRING == YES NO NONE 0
disk disk MEMORY <= YES YES 0 0
muster_hold muster_hold RESTRING == NO NO NONE 0
"""
RECORDED = Path(__file__).parents[1] / "unit/drivers/replies/gridengine-8.1.9"


def attributes_in(path):
    return dict(line.split(None, 1) for line in Path(path).read_text(encoding="utf-8").splitlines())


def printed(attributes):
    return "".join(f"{key} {value}\n" for key, value in attributes.items())


class Master:
    def __init__(self):
        self.hosts, self.groups = {"head": {}}, {"@allhosts": ["head"]}
        # Each queue's one group, and its slots by host or group. The default is under the empty name.
        self.queues = {"all.q": ("@allhosts", {"": "0"})}
        self.roles, self.disabled = {"h": ["head"], "s": ["head"]}, set()
        # A job is its host or None, and its requests as qstat prints them. A reservation is its queue instance.
        self.jobs, self.reservations, self.complexes = {}, {}, COMPLEXES

    @property
    def programs(self):
        return {"qconf": self.qconf, "qmod": self.qmod, "qstat": self.qstat, "qrstat": self.qrstat}

    def slots(self):
        """By queue instance."""
        found = {}
        for queue, (group, slots) in self.queues.items():
            for host in self.groups[group]:
                places = [host, *(name for name, members in self.groups.items() if host in members), ""]
                found[f"{queue}@{host}"] = next(int(slots[place]) for place in places if place in slots)
        return found

    def takes_jobs(self):
        return {name for name, slots in self.slots().items() if slots and name not in self.disabled}

    def qconf(self, arguments, environment):
        switch, *rest = arguments
        lists = {"-sel": self.hosts, "-shgrpl": self.groups, "-sql": self.queues, "-sc": [self.complexes]}
        lists |= {f"-s{role}": names for role, names in self.roles.items()}
        if switch in lists:
            return "\n".join(lists[switch]) + "\n"
        if switch in ("-se", "-shgrp", "-sq"):
            return "".join(self._shown(switch, name) for name in rest[::2])
        if switch in ("-ah", "-as"):
            self.roles[switch[2]] += rest[0].split(",")
        elif switch == "-Mc":
            self.complexes = Path(rest[0]).read_text(encoding="utf-8")
        elif switch == "-Ae":
            for path in rest[::2]:
                given = dict(line.split() for line in Path(path).read_text(encoding="utf-8").splitlines())
                self.hosts[given["hostname"]] = dict(re.findall("([^=,]+)=([^,]+)", given["complex_values"]))
        else:
            self._change(" ".join(arguments[:3]), *arguments[3:])
        return ""

    def _shown(self, switch, name):
        if switch == "-shgrp":
            return f"group_name {name}\nhostlist {' '.join(self.groups[name]) or 'NONE'}\n"
        if switch == "-sq":
            group, slots = self.queues[name]
            listed = ",".join(f"[{place}={count}]" if place else count for place, count in slots.items())
            return f"qname {name}\nhostlist {group}\nslots {listed}\n"
        values = {} if name == "global" else self.hosts[name]
        return f"hostname {name}\ncomplex_values {','.join(map('='.join, values.items())) or 'NONE'}\n"

    def _change(self, what, value, *names):
        if what == "-mattr exechost complex_values":
            for name in names:
                self.hosts[name].update(re.findall("([^=,]+)=([^,]+)", value))
        elif what == "-dattr exechost complex_values":
            for name in names:
                del self.hosts[name][value.partition("=")[0]]
        elif what == "-mattr queue slots":
            self.queues[names[0]][1].update(re.findall(r"\[(.+?)=(\d+)\]", value))
        elif what == "-purge queue slots":
            queue, host = value.split("@")
            del self.queues[queue][1][host]
        elif what == "-aattr hostgroup hostlist":
            self.groups[names[0]] += value.split()
        else:
            raise AssertionError(f"The stand-in does not know qconf {what}")

    def qmod(self, arguments, environment):
        flag, *names = arguments
        if not self.slots().keys() >= set(names):
            return Reply(1, "", "invalid queue or job\n")
        self.disabled = {"-d": self.disabled.union, "-e": self.disabled.difference}[flag](names)
        return ""

    def qstat(self, arguments, environment):
        def jobs(host):
            return "".join(
                f"<job_list><JB_job_number>{number}</JB_job_number>{requests}</job_list>"
                for number, (place, requests) in self.jobs.items()
                if place == host
            )

        queues = "".join(
            f"<Queue-List><name>{name}</name><slots_total>{slots}</slots_total>"
            f"{'<state>d</state>' if name in self.disabled else ''}{jobs(name.partition('@')[2])}</Queue-List>"
            for name, slots in self.slots().items()
        )
        return f"<job_info><queue_info>{queues}</queue_info><job_info>{jobs(None)}</job_info></job_info>"

    def qrstat(self, arguments, environment):
        """Only the long form has the hosts, and the short one has only the caller's unless it is asked for all."""
        long = arguments[arguments.index("-ar") + 1].split(",") if "-ar" in arguments else []
        granted = '<granted_slots_list><granted_slots  queue_instance="{}" slots="1"/></granted_slots_list>'
        summaries = "".join(
            f"<ar_summary><id>{number}</id>{granted.format(instance) if long else ''}</ar_summary>"
            for number, instance in self.reservations.items()
            if str(number) in long or arguments[-2:] == ["-u", "*"]
        )
        return f"<?xml version='1.0'?>\n<qrstat>{summaries}</qrstat>\n"


class MasterWithSettings(Master):
    """Its queues have all their attributes, and it has parallel environments and access lists."""

    def __init__(self):
        super().__init__()
        self.complexes = (RECORDED / "complexes.txt").read_text(encoding="utf-8")
        self.settings = {"all.q": {**attributes_in(RECORDED / "queue.txt"), "slots": "0"}}
        self.environments, self.usersets = {}, {"staff": "ada"}

    def members(self, queue):
        names = self.settings[queue]["hostlist"].replace("NONE", "").split()
        return list(dict.fromkeys(host for name in names for host in self.groups.get(name, [name])))

    def setting(self, queue, host, attribute):
        text = self.settings[queue][attribute]
        return dict(re.findall(r"\[(.+?)=(.*?)\]", text)).get(host, text.partition(",[")[0])

    def slots(self):
        instances = ((queue, host) for queue in self.settings for host in self.members(queue))
        return {"@".join(each): int(self.setting(*each, "slots")) for each in instances}

    def qconf(self, arguments, environment):
        switch, *rest = arguments
        lists = {"-sql": self.settings, "-spl": self.environments, "-sul": self.usersets}
        shown = {"-sq": self.settings, "-sp": self.environments}
        shown["-su"] = {name: {"name": name, "entries": users} for name, users in self.usersets.items()}
        if switch == "-ssconf":
            return "maxujobs 0\n"
        if switch in (*lists, "-srqsl", "-sprjl", "-scall", "-sckptl"):
            return "\n".join(lists.get(switch, ())) or Reply(1, "", "no such object defined\n")
        if arguments == ["-sq"]:
            return (RECORDED / "new_queue.txt").read_text(encoding="utf-8")
        if switch == "-ap" and environment["EDITOR"] == "cat":
            return Reply(1, (RECORDED / "new_pe.txt").read_text(encoding="utf-8"), "file unchanged\n")
        if switch in shown:
            return "".join(printed(shown[switch][name]) for name in rest[::2])
        if switch in ("-Aq", "-Mq", "-Ap", "-Mp", "-Ahgrp", "-dq", "-dp"):
            for argument in rest[::2]:
                self._edit(switch, argument)
            return ""
        return super().qconf(arguments, environment)

    def _edit(self, switch, argument):
        before = self.slots().keys()
        objects = self.settings if switch.endswith("q") else self.environments
        if switch[1] == "d":
            del objects[argument]
        elif switch == "-Ahgrp":
            name, hosts = attributes_in(argument).values()
            self.groups[name] = hosts.replace("NONE", "").split()
        else:
            given = attributes_in(argument)
            name = given.get("qname") or given["pe_name"]
            assert (name in objects) == (switch[1] == "M"), f"qconf {switch} refuses {name}"
            objects[name] = given
        for queue in self.settings.values():
            named = set(re.findall(r"@\w+", printed(queue))) | set(re.findall(r"\w+\.q", queue["subordinate_list"]))
            named |= set(queue["pe_list"].partition(",[")[0].split())
            assert named <= {"NONE", *self.groups, *self.settings, *self.environments}, "denied: it does not exist"
        self.disabled &= self.slots().keys()
        self.disabled |= {
            each
            for each in self.slots().keys() - before
            if self.setting(*each.split("@"), "initial_state") == "disabled"
        }
