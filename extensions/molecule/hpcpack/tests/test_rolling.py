"""rolling where the head is no host of the inventory."""


def test_the_node_that_calls_the_head_has_the_last_turn(cluster, scheduler):
    cluster.root("n2", "systemctl start hpcagent")
    tasks = cluster.write([{"ansible.builtin.shell": "date +%s%N > /root/turn"}])
    cluster.playbook("rolling", nodes="hpcpack_compute", task_file=tasks, max_out="100%").succeeded()
    assert int(cluster.root("n2", "cat /root/turn")) < int(cluster.root("n1", "cat /root/turn"))
    assert all(map(scheduler.is_usable, ("n1", "n2")))
