"""Takes AWX's place: notes what playbooks/awx.yml asks of awx.awx, and launches job templates as AWX does."""

import json
import re
import subprocess
import sys

import jinja2
import yaml
from lab.cluster import Run
from lab.hosts import CHECKOUT

ESCAPES = re.compile(r"\x1b\[[0-9;]*m|\r")
RECORDER = """
import json, os
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        with open(os.environ["AWX_RECORD"], "a") as record:
            record.write(json.dumps([self._task.action.rpartition(".")[2], self._task.args]) + "\\n")
        return {}
"""
# Each module builds its spec in main(), and hands it to this class.
SPECS = """
import importlib, json, sys
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

class Checked(Exception):
    def __init__(self, argument_spec, supports_check_mode=True, **rules):
        raise Done(ArgumentSpecValidator(argument_spec, **rules).validate(arguments).error_messages)

class Done(Exception):
    pass

for name, arguments in json.load(sys.stdin):
    module = importlib.import_module("ansible_collections.awx.awx.plugins.modules." + name)
    module.ControllerAPIModule = Checked
    try:
        module.main()
    except Done as done:
        print(*(f"{name}: {each}" for each in done.args[0]), sep="\\n", end="")
    else:
        print(name, "has no spec")
"""


def recorded(folder, **variables):
    """Each call, as its module's name and its arguments."""
    actions = folder / "ansible_collections/awx/awx/plugins/action"
    actions.mkdir(parents=True)
    (play,) = yaml.safe_load((CHECKOUT / "playbooks/awx.yml").read_text())
    for name in (key for task in play["tasks"] for key in task if key.startswith("awx.awx.")):
        (actions / f"{name.rpartition('.')[2]}.py").write_text(RECORDER)
    given = {"awx_project_url": "https://git.example.org/muster", "awx_image": "muster", **variables}
    command = ["ansible-playbook", "playbooks/awx.yml", "--extra-vars", json.dumps(given)]
    Run.of(command, ANSIBLE_COLLECTIONS_PATH=str(folder), AWX_RECORD=str(folder / "record")).succeeded()
    return [json.loads(line) for line in (folder / "record").read_text().splitlines()]


def complaints_of_the_real_modules(calls):
    environment = {"PYTHONPATH": str(CHECKOUT / ".venv/awx")}
    return subprocess.check_output(
        [sys.executable, "-c", SPECS], input=json.dumps(calls), text=True, env=environment, cwd="/"
    )


def injected(credential_type, folder, **inputs):
    """The environment of a job that has such a credential."""
    assert (
        set(credential_type["inputs"]["required"])
        <= inputs.keys()
        <= {each["id"] for each in credential_type["inputs"]["fields"]}
    )
    injectors, path = credential_type["injectors"], folder / "credential"
    path.write_text(jinja2.Template(injectors.get("file", {}).get("template", "")).render(inputs))
    return {
        name: jinja2.Template(text).render(inputs, tower={"filename": str(path)})
        for name, text in injectors["env"].items()
    }


def imported(source, project, earlier=None):
    """The inventory as AWX has it after an update of that source: every mapping sorted, and each group's hosts.

    Without overwrite_vars, a variable that has left the source stays as it was `earlier`. The update has no password
    for Vault.
    """
    path, output = project / source["source_path"], project.parent / "output.json"
    folder = path if path.is_dir() else path.parent
    command = ["ansible-inventory", "--list", "--export", "-i", path, "--playbook-dir", folder, "--output", output]
    Run.of(command, cwd=project).succeeded()
    listed = json.loads(output.read_text())
    for name, group in listed.items():
        if "hosts" in group:
            group["hosts"].sort()
        # AWX 24 merges the variables of the group all, whatever the source says.
        if earlier and name != "_meta" and (name == "all" or not source.get("overwrite_vars")):
            group["vars"] = earlier.get(name, {}).get("vars", {}) | group.get("vars", {})
    return listed


def launch(template, project, inventory, folder, environment, **answers):
    """The run, and what it gave to set_stats. Every answer is text, and empty where there is none."""
    questions = {each["variable"]: each for each in template.get("survey_spec", {}).get("spec", [])}
    assert answers.keys() <= questions.keys()
    survey = {name: str(answers.get(name, each.get("default", ""))) for name, each in questions.items()}
    assert all(survey[name] for name, each in questions.items() if each["required"])
    (folder / "env").mkdir(parents=True)
    # There is no container here, in which the project would be at that path.
    own = {key: each.replace("/runner/project", str(project)) for key, each in template.get("extra_vars", {}).items()}
    (folder / "env/extravars").write_text(json.dumps({**own, **survey, "awx_job_id": 1, "awx_user_name": "researcher"}))
    (folder / "env/envvars").write_text(json.dumps(environment))
    (folder / "env/cmdline").write_text("--diff --check" if template["job_type"] == "check" else "--diff")
    (folder / "inventory").mkdir()
    (folder / "inventory/hosts").write_text(f"#!{sys.executable}\nprint({json.dumps(inventory)!r})\n")
    (folder / "inventory/hosts").chmod(0o700)
    run = Run.of(["ansible-runner", "run", folder, "--project-dir", project, "-p", template["playbook"]], cwd=folder)
    run.output = ESCAPES.sub("", run.output)
    events = (json.loads(path.read_text()) for path in folder.glob("artifacts/*/job_events/*.json"))
    return run, next(
        (each["event_data"].get("artifact_data", {}) for each in events if each.get("event") == "playbook_on_stats"), {}
    )
