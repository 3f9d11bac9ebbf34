"""Writes docs/reference/ from the modules' documentation and the roles' argument specs. With --check it compares."""

import json
import re
import subprocess
import sys
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).resolve().parents[2]
FOLDER = CHECKOUT / "docs/reference"
ANSIBLES = re.compile("cache|compose|groups|keyed_groups|strict|leading_separator|use_extra_vars")
# The pages of the variables that belong to playbooks and to no role, with their folders among the families.
PLAYBOOKS = {"node_state": "node_state", "care": "care", "verify": "verify", "maintenance": "maintenance"}
NOTE = "<!-- Written by `make docs`. Change its source. -->"


def prose(text):
    joined = " ".join(text) if isinstance(text, list) else str(text or "")
    return re.sub(r"\b[CEMOV]\(([^()]*)\)", r"`\1`", " ".join(joined.split())).replace("|", "\\|")


def option_rows(options, prefix=""):
    for name, option in options.items():
        words, choices = prose(option["description"]), option.get("choices", [])
        if isinstance(choices, dict):
            words += "".join(f" `{key}`: {prose(text)}" for key, text in choices.items())
        elif choices:
            words += f" One of {', '.join(f'`{each}`' for each in choices)}."
        words += "".join(f" Also `{alias}`." for alias in option.get("aliases", []))
        default = (
            "required"
            if option.get("required")
            else f"`{json.dumps(option['default'])}`"
            if "default" in option
            else ""
        )
        when = default or prose(option.get("returned"))
        yield f"| `{prefix}{name}` | {option.get('type', 'str')} | {when} | {words} |"
        inner = next((option[key] for key in ("suboptions", "options", "contains") if key in option), {})
        yield from option_rows(inner, f"{prefix}{name}.")


def table(heading, third, options):
    return (
        ["", f"| {heading} | Type | {third} | Means |", "|---|---|---|---|", *option_rows(options)] if options else []
    )


def page(name, doc, *more):
    intro = [
        each
        for key in ("description", "notes")
        for each in ([doc[key]] if isinstance(doc.get(key), str) else doc.get(key, []))
    ]
    return "\n".join(
        [NOTE, f"# {name}", "", f"{doc['short_description']}.", "", *(f"- {prose(each)}" for each in intro), *more, ""]
    )


def plugins(kind, folder):
    names = [f"muster.hpc.{path.stem}" for path in sorted((CHECKOUT / "plugins" / folder).glob("[a-z]*.py"))]
    printed = subprocess.check_output(
        ["ansible-doc", "--json", "--type", kind, *names], cwd=CHECKOUT, stdin=subprocess.DEVNULL
    )
    for name, found in json.loads(printed).items():
        # What Ansible's own fragments add is in Ansible's manual, and changes with it.
        options = found["doc"].get("options", {})
        own = {key: each for key, each in options.items() if kind != "inventory" or not ANSIBLES.match(key)}
        examples = ["", "```yaml", found["examples"].strip(), "```"]
        returned = table("Returns", "When", found.get("return"))
        yield name.rpartition(".")[2], kind, found["doc"], [*table("Option", "Default", own), *examples, *returned]


def spec_of(role):
    return yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]


def role_readme(role):
    """Galaxy refuses a role without one."""
    about = spec_of(role)["short_description"]
    link = "" if "private" in about else f" [The reference](../../docs/reference/{role.name}.md) has its variables."
    return role / "README.md", f"{NOTE}\n# {role.name}\n\n{about}.{link}\n"


def roles():
    for role in sorted(CHECKOUT.glob("roles/*")):
        doc, name = spec_of(role), role.name
        if "private" not in doc["short_description"]:
            yield name, "role", doc, table("Variable", "Default", doc["options"])


def playbooks():
    for name, folder in PLAYBOOKS.items():
        text = (CHECKOUT / "plugins/module_utils/_families" / folder / "argument_specs.yml").read_text()
        doc = yaml.safe_load(text)["argument_specs"]["main"]
        yield name, "playbooks", doc, table("Variable", "Default", doc["options"])


def main():
    found = [
        *roles(),
        *playbooks(),
        *plugins("module", "modules"),
        *plugins("inventory", "inventory"),
        *plugins("filter", "filter"),
    ]
    pages = {f"{name}.md": page(name, doc, *more) for name, kind, doc, more in found}
    rows = [f"| [`{name}`]({name}.md) | {kind} | {doc['short_description']} |" for name, kind, doc, more in found]
    pages["README.md"] = "\n".join([NOTE, "# Reference", "", "| Name | Kind | For |", "|---|---|---|", *rows, ""])
    files = {FOLDER / name: text for name, text in pages.items()} | dict(map(role_readme, CHECKOUT.glob("roles/*")))
    stale = sorted(
        path for path in {*files, *FOLDER.glob("*")} if files.get(path) != (path.exists() and path.read_text())
    )
    if "--check" in sys.argv:
        sys.exit(f"{', '.join(map(str, stale))} is stale. Run make docs." if stale else 0)
    for path in stale:
        if path in files:
            path.write_text(files[path])
        else:
            path.unlink()


main()
