from ansible_collections.muster.hpc.plugins.module_utils._cli import scale, scale_commands


def test_every_command_that_the_parser_takes_has_one_implementation():
    assert sorted([*scale_commands._ON_NAMED_NODES, *scale_commands._OTHER_COMMANDS]) == sorted(scale._COMMANDS)
