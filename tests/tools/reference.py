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


def roles():
    for path in sorted(CHECKOUT.glob("roles/*/meta/argument_specs.yml")):
        doc, name = yaml.safe_load(path.read_text())["argument_specs"]["main"], path.parts[-3]
        if "private" not in doc["short_description"]:
            yield name, "role", doc, table("Variable", "Default", doc["options"])


def main():
    found = [*roles(), *plugins("module", "modules"), *plugins("inventory", "inventory"), *plugins("filter", "filter")]
    pages = {f"{name}.md": page(name, doc, *more) for name, kind, doc, more in found}
    rows = [f"| [`{name}`]({name}.md) | {kind} | {doc['short_description']} |" for name, kind, doc, more in found]
    pages["README.md"] = "\n".join([NOTE, "# Reference", "", "| Name | Kind | For |", "|---|---|---|", *rows, ""])
    present = {path.name: path.read_text() for path in FOLDER.glob("*")}
    stale = sorted(name for name in {*pages, *present} if pages.get(name) != present.get(name))
    if "--check" in sys.argv:
        sys.exit(f"docs/reference is stale: {', '.join(stale)}. Run make docs." if stale else 0)
    FOLDER.mkdir(exist_ok=True)
    for name in stale:
        (FOLDER / name).write_text(pages[name]) if name in pages else (FOLDER / name).unlink()


main()
