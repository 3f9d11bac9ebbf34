from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.cell import Cell
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.complexes import ComplexTable
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.budget import Budget
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.gridengine_layout import Access, Layout
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.gridengine_limits import RunLimits
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.gridengine_quotas import parse_quota_sets
from hypothesis import given
from hypothesis import strategies as st

GROUPS = {"@allhosts": ["@cpu", "@gpu"], "@cpu": ["c1.example.org"], "@gpu": []}
QUEUE = dict.fromkeys([*Access._fields, "pe_list"], "NONE") | {"qtype": "BATCH", "seq_no": "0"}
QUEUES = {"cpu.q": {**QUEUE, "hostlist": "@cpu"}, "gpu.q": {**QUEUE, "hostlist": "@gpu"}}
RUNNING = [
    Job(str(at), "job", user, "r", 1, hosts=("c1.example.org",), running_in=("cpu.q",))
    for at, user in enumerate(["ada", "bob"])
]
NO_LIMIT = 99


@pytest.mark.parametrize(
    ("rules", "on_cpu", "on_gpu", "on_either"),
    [
        (["to slots=5"], 3, 3, 3),
        (["users {*} hosts @allhosts to slots=5"], 4, 4, 4),
        (["users @staff hosts * to slots=5"], 4, 4, 4),
        (["users !ada to slots=0"], NO_LIMIT, NO_LIMIT, NO_LIMIT),
        (["hosts @gpu to slots=2"], NO_LIMIT, 2, NO_LIMIT),
        (["hosts !@gpu to slots=2"], 0, NO_LIMIT, NO_LIMIT),
        (["hosts @gpu to slots=8", "to slots=3"], 1, 8, 9),
        (["hosts C1 to slots=2", "to slots=3"], 3, 3, 3),
        (["queues {*} to slots=4"], 2, 4, 6),
        (["hosts {*} to slots=1", "to slots=0"], NO_LIMIT, NO_LIMIT, NO_LIMIT),
        (["hosts {@gpu} to slots=$num_proc", "to slots=3"], 1, NO_LIMIT, NO_LIMIT),
    ],
)
def test_how_many_more_tasks_a_quota_lets_a_user_start(rules, on_cpu, on_gpu, on_either):
    engine = SimpleNamespace(
        show=lambda *arguments: "hostname global\ncomplex_values NONE\n",
        objects=lambda kind: {"staff": {"entries": "ada"}},
        task_concurrency=lambda ids: {},
        quota_sets=lambda: "{\nname few\n" + "".join(f"limit {rule}\n" for rule in rules) + "}\n",
    )
    layout = Layout(Cell({"c1.example.org": {}}, [], GROUPS, QUEUES, [], [], [], RUNNING), {})
    limits = RunLimits(engine, ComplexTable.parse("slots s INT <= YES YES 1 0"), layout)
    job = Job("9", "job", "ada", "qw", 1)
    assert [
        Budget().room(limits.quota_limits(job, "", routes), NO_LIMIT)[0] for routes in (["cpu.q"], ["gpu.q"], QUEUES)
    ] == [on_cpu, on_gpu, on_either]


@given(
    st.sampled_from(["\n", "\r\n"]), st.sampled_from([" ", " \\\n   "]), st.text(alphabet="{}\n limto=", max_size=30)
)
def test_quota_sets_read_the_same_however_they_are_wrapped(end, gap, noise):
    text = f"{{\n name a\n enabled TRUE\n limit users {{*}} queues x,{gap}y to slots=5,{gap}z=2\n}}\n"
    text += "{\n name b\n enabled FALSE\n}\n"
    assert parse_quota_sets(text.replace("\n", end)) == {
        "a": [({"users": "{*}", "queues": "x,y"}, {"slots": "5", "z": "2"})]
    }
    assert parse_quota_sets(noise) == {}
