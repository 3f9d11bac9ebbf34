"""PBS's commands. Each takes the server, arguments and stdin, and gives status, out and err."""

import json
import posixpath
import re

from .server import PbsError, cpus_of

VERBS, KINDS = ("create", "set", "unset", "delete", "list"), ("node", "resource", "server", "sched", "queue", "hook")
VALUE = r"""(?:"[^"&]*"|'[^'&]*'|[^\s,"'&]+)+"""
SETTING = re.compile(rf"\s*([\w.-]*\w)\s*([-+]?=)\s*({VALUE})\s*(?:,|$)")


def qmgr(server, arguments, stdin, user="root"):
    text = arguments[arguments.index("-c") + 1] if "-c" in arguments else stdin
    out, err, status = [] if "-c" in arguments else ["Max open servers: 49\n"], [], 0
    if "-c" in arguments and ";" in re.sub(r"""(["']).*?\1""", "", text):
        return 4, "", f"qmgr: Syntax error\n{text}\n"
    # Any line break starts a new directive, even inside quotes.
    for line in text.replace("\\\n", " ").split("\n"):
        for directive in re.findall(r"""(?:"[^"]*"|'[^']*'|[^;])+""", line):
            directive = re.match(r"""(?:"[^"]*"|'[^']*'|(?<=\S)#|[^#])*""", directive.strip())[0].strip()
            if directive:
                status = _directive(server, directive, out, err, "-n" in arguments)
            if status and "-a" in arguments:
                return (
                    1 if status == 1 and "Syntax" in "".join(err) else 2,
                    "".join(out),
                    "" if "-z" in arguments else "".join(err),
                )
    return (
        3 if status == 1 and "-c" in arguments and "Syntax" in "".join(err) else status,
        "".join(out),
        "" if "-z" in arguments else "".join(err),
    )


def _directive(server, directive, out, err, only_syntax):
    words = [*directive.split(None, 2), "", ""]
    verb, kind = (
        next((each for each in known if word and each.startswith(word)), None)
        for word, known in zip(words, (VERBS, KINDS))
    )
    names, rest = [*words[2].split(None, 1), "", ""][:2]
    if kind in ("server", "sched") and verb != "list" and ("=" in names or (verb == "unset" and not rest)):
        names, rest = "", words[2]
    settings = [(key, sign, re.sub(r"""(["'])(.*?)\1""", r"\2", value)) for key, sign, value in SETTING.findall(rest)]
    unread = verb in ("create", "set") and (
        SETTING.sub("", rest).strip() or any({'"', "'"} <= set(each[2]) for each in settings)
    )
    if (
        not verb
        or not kind
        or unread
        or names.endswith(",")
        or not directive.isascii()
        or (kind == "resource" and names[:1].isdigit())
    ):
        err.append(f"qmgr: Syntax error\n{directive}\n")
        return 1
    if verb == "unset":
        verb, settings = "set", [(key, "=", "") for key in rest.split(",")]
    status = 0
    for name in [] if only_syntax else names.split(","):
        try:
            if verb == "list":
                out.append(_listing(server, kind, name, rest))
            elif kind in ("node", "resource"):
                getattr(server, f"{verb}_{kind}")(name, settings)
            else:
                getattr(server, f"{verb}_object")(kind, name, settings)
        except PbsError as error:
            status = 1 if verb == "list" else error.code % 256
            # A read-only attribute is refused in silence.
            if str(error):
                err.append(
                    f"qmgr obj={name.partition('@')[0]} svr=default: {error}\nqmgr: Error ({error.code}) returned from "
                    "server\n"
                )
    return status


def _listing(server, kind, name, only):
    if kind == "node" and not server.nodes:
        raise PbsError(15064)
    known = {"node": server.nodes, "resource": server.resources, **server.objects}[kind]
    text = "#\n# Create resources and set their properties.\n#\n" if kind == "resource" and not name and known else ""
    for each in known if name in ("", "@default") else [name]:
        attributes = server.definition(each) if kind == "resource" else known.get(each)
        if attributes is None:
            raise PbsError({"node": 15062, "resource": 15035}.get(kind, 15018))
        text += f"{kind.title()} {each}\n"
        if kind == "server":
            states = [_state_of(job) for job in server.jobs.values()]
            text += f"    state_count = Transit:0 Queued:{states.count('Q')} Held:{states.count('H')} \n"
        for key, value in (server.shown(each) if kind == "node" else attributes).items():
            if not only or key in re.findall(r"(?:^|,)(\w+)", only):
                pairs = (
                    {f"{key}.{part}": own for part, own in value.items()} if isinstance(value, dict) else {key: value}
                )
                text += "".join(_lines(a, ", ".join(b) if isinstance(b, list) else b) for a, b in pairs.items())
        text += "\n"
    return text


def _lines(key, value):
    """Each entry of a limit repeats the key. Past 80 columns a line wraps at each comma, and loses the spaces there."""
    if key.startswith("max_") and value.startswith("["):
        return "".join(f"    {key} = {each}\n" for each in value.split(","))
    first, *rest = value.split(",")
    text, width = f"    {key} = {first}", len(key) + len(first) + 12
    for part in rest:
        width += len(part) + 1
        text += f",\n\t{part.lstrip()}" if width >= 80 else f",{part}"
    return text + "\n"


def _state_of(job):
    return "S" if job.get("suspended") else "R" if "node" in job else "H" if job["held"] else "Q"


def _reparsed(text):
    """Versions after 23.06.06 read a resource as JSON where they can, and print what that gave."""
    try:
        value = json.loads(text)
    except ValueError:
        return text
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return f"{value:.15g}"
    return value if isinstance(value, str) else text


def as_pbs_json(value, depth=0):
    """Whatever C's strtod would read goes out as a bare word, and a backslash is not always escaped."""
    pad = "    " * depth
    if isinstance(value, dict):
        return (
            "{\n"
            + ",\n".join(f'{pad}    "{key}":{as_pbs_json(each, depth + 1)}' for key, each in value.items())
            + f"\n{pad}}}"
        )
    if isinstance(value, list):
        return "[\n" + ",\n".join(f"{pad}    {json.dumps(each)}" for each in value) + f"\n{pad}]"
    numeric = re.fullmatch(r"[-+]?((\d+\.?\d*|\.\d+)(e\d+)?|nan|inf|infinity)", value, re.IGNORECASE)
    return value if numeric and not re.fullmatch(r"0+[1-9]\d*", value) else json.dumps(value).replace("\\\\c", "\\c")


def _document(server, section, records):
    head = {"timestamp": "1798228046", "pbs_version": "23.06.06", "pbs_server": server.name}
    return as_pbs_json({**head, **({section: records} if records else {})}) + "\n"


def pbsnodes(server, arguments, stdin, user="root"):
    if arguments[:1] in (["-o"], ["-r"]):
        comment = [("comment", "=", arguments[2][:79])] if arguments[1] == "-C" else []
        names = arguments[3:] if comment else arguments[1:]
        unknown = [name for name in names if name not in server.nodes or not server.resolve(name)]
        for name in set(names) - set(unknown):
            server.set_node(name, [("state", "+=" if arguments[0] == "-o" else "-=", "offline"), *comment])
        return int(bool(unknown)), "", "".join(f"Error marking node {name} - Unknown node \n" for name in unknown)
    if arguments != ["-av", "-F", "json"]:
        return 1, "", f"The stand-in does not know pbsnodes {arguments}\n"
    if not server.nodes:
        return 1, "", "pbsnodes: Server has no node list\n"
    nodes = {name: server.shown(name) for name in server.nodes}
    for node in nodes.values():
        node["resources_available"] = {key: _reparsed(text) for key, text in node["resources_available"].items()}
    return 0, _document(server, "nodes", nodes), ""


def qstat(server, arguments, stdin, user="root"):
    asked = {
        key: {"ncpus": str(cpus_of(job)), "place": "free", **job.get("resources", {})}
        for key, job in server.jobs.items()
    }
    if arguments == ["-f", "-t", "-w"]:
        lines = {key: "".join(f"    Resource_List.{a} = {b}\n" for a, b in each.items()) for key, each in asked.items()}
        return 0, "".join(f"Job Id: {key}\n{text}\n" for key, text in lines.items()), ""
    if arguments != ["-f", "-t", "-F", "json"]:
        return 2, "", f"The stand-in does not know qstat {arguments}\n"
    records = {
        key: {
            "Job_Name": job["name"],
            "Job_Owner": f"{job['user']}@{job['host']}",
            "job_state": _state_of(job),
            "queue": job["queue"],
            "Hold_Types": "u" if job["held"] else "n",
            **({"exec_host": f"{job['node']}/0"} if "node" in job else {}),
            "Resource_List": {name: _reparsed(text) for name, text in asked[key].items()},
            **job["times"],
            "schedselect": job["select"],
            "Submit_arguments": " ".join(job["command"]),
        }
        for key, job in server.jobs.items()
    }
    return 0, _document(server, "Jobs", records), ""


def qsub(server, arguments, stdin, user="root", host=None, folder="/"):
    options, command = arguments[: arguments.index("--")], arguments[arguments.index("--") + 1 :]
    given = dict(zip(options, options[1:]))
    select = given.get("-l", "select=1:ncpus=1").removeprefix("select=")
    name = given.get("-N", "STDIN")
    try:
        key = server.submit(user, command, name, select, "-h" in options, given.get("-q"), host)
    except PbsError as error:
        return error.code % 256, "", f"qsub: {error}\n"
    server.jobs[key]["output"] = posixpath.join(folder, given.get("-o", f"{name}.o{key.partition('.')[0]}"))
    return 0, f"{key}\n", ""


def qhold(server, arguments, stdin, user="root", held=True):
    keys = arguments[2:] if arguments[0] == "-h" else arguments
    for key in set(keys) & server.jobs.keys():
        server.jobs[key]["held"] = held
    unknown = "".join(f"qhold: Unknown Job Id {key}\n" for key in keys if key not in server.jobs)
    return 153 if unknown else 0, "", unknown


def qrls(server, arguments, stdin, user="root"):
    return qhold(server, arguments, stdin, user, held=False)


def qdel(server, arguments, stdin, user="root"):
    for key in (each for each in arguments if each not in ("-W", "force")):
        if key not in server.jobs:
            return 153, "", f"qdel: Unknown Job Id {key}\n"
        if server.jobs[key].get("node", "") not in ("", *server.moms) and "force" not in arguments:
            return 222, "", f"qdel: Server could not connect to MOM {key}\n"
        del server.jobs[key]
    return 0, "", ""


def with_server_down(program, name):
    if program == "qstat":
        empty = as_pbs_json({"timestamp": "1798228853", "pbs_version": "23.06.06", "pbs_server": name})
        return 255, empty, f"Connection refused\nqstat: cannot connect to server {name} (errno=15010)\n"
    return (
        {"qmgr": 3, "pbsnodes": 1}.get(program, 162),
        "",
        f"Connection refused\n{program}: cannot connect to server \n",
    )


PROGRAMS = {each.__name__: each for each in (qmgr, pbsnodes, qstat, qsub, qdel, qhold, qrls)}
