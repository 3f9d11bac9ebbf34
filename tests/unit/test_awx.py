"""playbooks/awx.yml against the real modules' argument specs, and its surveys against the playbooks."""

import json
import re

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import options_of
from lab.cluster import Run
from lab.hosts import CHECKOUT
from stand_ins.awx import complaints_of_the_real_modules, imported, launch, recorded

EXAMPLE = "inventories/examples/minimal/hosts"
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
    optional = {"awx_cyclecloud_credential": "cloud", "awx_inventory_path": EXAMPLE, "awx_credentials": ["ssh"]}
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
    assert len(made) == 27


def test_each_launch_takes_the_newest_commit(calls):
    assert [each["scm_update_on_launch"] for module, each in calls if module == "project"] == [True]
    sources = [each for module, each in calls if module == "inventory_source"]
    assert [(each["update_on_launch"], each["overwrite_vars"]) for each in sources] == [(True, True)] * 2


def test_a_job_has_the_files_beside_its_inventory_an_inline_vault_value_and_no_deleted_variable(calls, tmp_path):
    made = {each.get("name"): each for _module, each in calls}
    source, project, vault = made["Hosts in the project"], tmp_path / "project", tmp_path / "password"
    folder = (project / EXAMPLE).parent
    (folder / "group_vars").mkdir(parents=True)
    (folder / "hosts").write_text("[nodes]\nc01\n")
    (folder / "prolog.sh").write_text("from the project")
    vault.write_text("opens")
    encrypting = ["ansible-vault", "encrypt_string", "--vault-password-file", vault, "s3cret", "--name", "key"]
    Run.of([*encrypting, "--output", folder / "group_vars/all.yml"]).succeeded()
    (folder / "group_vars/nodes.yml").write_text("old: 1\n")
    earlier = imported(source, project)
    (folder / "group_vars/nodes.yml").write_text("""prolog: "{{ lookup('file', inventory_dir ~ '/prolog.sh') }}"\n""")
    shown = "{{ prolog }}, {{ key == 's3cret' }}, {{ old is defined }}"
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"set_stats": {"data": {"shown": shown}}}]}
    (project / "show.yml").write_text(json.dumps([play]))
    template, credential = {**made["Muster site"], "playbook": "show.yml"}, {"ANSIBLE_VAULT_PASSWORD_FILE": str(vault)}
    results = launch(template, project, imported(source, project, earlier), tmp_path / "job", credential)[1]
    assert results == {"shown": "from the project, True, False"}


def test_the_inventory_may_be_a_folder_and_the_site_may_add_variables_of_its_own(tmp_path):
    calls = recorded(tmp_path, awx_inventory_path="inventories/examples/minimal", awx_extra_vars={"a": 1})
    given = [each["extra_vars"] for module, each in calls if module == "job_template"]
    assert given == [{"inventory_dir": "/runner/project/inventories/examples/minimal", "a": 1}] * 14


def variables_of(playbook):
    text = (CHECKOUT / playbook).read_text()
    if not (job := re.search(r"muster_job: (\w+)", text)):
        return set(re.findall(r"\{\{ (\w+)", text))
    options = [
        each
        for family in ("node_state", "care", "slurm", "verify", "maintenance")
        for each in options_of(family).items()
    ]
    return {name for name, each in options if f"C({job[1]})" in str(each["description"])}


def test_each_survey_asks_only_for_what_its_playbook_reads(calls):
    surveys = [(each["playbook"], each["survey_spec"]["spec"]) for _module, each in calls if "survey_spec" in each]
    assert len(surveys) == 9
    for playbook, questions in surveys:
        assert {each["variable"] for each in questions} <= variables_of(playbook), playbook
        assert all(each.keys() >= {"question_name", "type", "required"} for each in questions)
        assert all(each["default"] in each["choices"] for each in questions if "choices" in each)
