"""playbooks/awx.yml against the real modules' argument specs, and its surveys against the playbooks."""

import re

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import options_of
from lab.hosts import CHECKOUT
from stand_ins.awx import complaints_of_the_real_modules, recorded

REFERENCES = {
    "project": "project",
    "source_project": "project",
    "inventory": "inventory",
    "default_environment": "execution_environment",
    "execution_environment": "execution_environment",
    "unified_job_template": "job_template",
    "workflow_job_template": "workflow_job_template",
}


@pytest.fixture(scope="module", name="calls")
def calls_of_the_playbook(tmp_path_factory):
    optional = {"awx_cyclecloud_credential": "cloud", "awx_inventory_path": "site.yml", "awx_credentials": ["ssh"]}
    return recorded(tmp_path_factory.mktemp("awx"), **optional)


def test_the_real_modules_accept_every_task(calls):
    assert complaints_of_the_real_modules(calls) == ""
    assert "job_type" in complaints_of_the_real_modules([["job_template", {"name": "a", "job_type": "preview"}]])


def test_whatever_a_task_names_was_made_before_it(calls):
    made = set()
    for module, arguments in calls:
        assert {(kind, arguments[key]) for key, kind in REFERENCES.items() if key in arguments} <= made
        assert {("workflow_job_template_node", each) for each in arguments.get("success_nodes", [])} <= made
        assert (CHECKOUT / arguments.get("playbook", arguments.get("source_path", ""))).exists()
        made.add((module, arguments.get("name") or arguments["identifier"]))
    assert len(made) == 23


def variables_of(playbook):
    text = (CHECKOUT / playbook).read_text()
    if not (job := re.search(r"muster_job: (\w+)", text)):
        return set(re.findall(r"\{\{ (\w+)", text))
    options = [*options_of("node_state").items(), *options_of("slurm/care").items()]
    return {name for name, each in options if f"C({job[1]})" in str(each["description"])}


def test_each_survey_asks_only_for_what_its_playbook_reads(calls):
    surveys = [(each["playbook"], each["survey_spec"]["spec"]) for _module, each in calls if "survey_spec" in each]
    assert len(surveys) == 6
    for playbook, questions in surveys:
        assert {each["variable"] for each in questions} <= variables_of(playbook), playbook
        assert all(each.keys() >= {"question_name", "type", "required"} for each in questions)
        assert all(each["default"] in each["choices"] for each in questions if "choices" in each)
