import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.copies import refreshed_copies
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import HEADER

WITH_BOTH = (
    f"{HEADER}ClusterName=a\nGresTypes=gpu\nNodeName=c01\nNodeName=g01 Gres=gpu:1\nPartitionName=p Nodes=c01,g01\n"
)
FILES = {
    "slurm.conf": f"{HEADER}ClusterName=a\nNodeName=c01\nPartitionName=p Nodes=c01\n",
    "gres.conf": HEADER,
    "plugstack.conf": "required new.so",
}


def test_a_copy_loses_a_removed_node_and_gets_nothing_else(tmp_path):
    (tmp_path / "slurm.conf").write_text(WITH_BOTH)
    written = {each.path: each.content for each in refreshed_copies(tmp_path, FILES)}
    assert written == {f"{tmp_path}/{name}": FILES[name] for name in ("slurm.conf", "gres.conf")}


@pytest.mark.parametrize(
    "copy",
    [None, WITH_BOTH.removeprefix(HEADER), WITH_BOTH.replace("Name=a", "Name=b"), f"{WITH_BOTH}Include more.conf\n"],
)
def test_a_host_with_no_copy_the_sites_or_one_that_differs_in_more_is_left_alone(copy, tmp_path):
    if copy:
        (tmp_path / "slurm.conf").write_text(copy)
    assert refreshed_copies(tmp_path, FILES) == []
