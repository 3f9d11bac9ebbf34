---
# The autoscale_* variables and their defaults are in meta/argument_specs.yml.

# Without pipelining, CycleCloud's password passes through a file on the control node.
ansible_pipelining: true
