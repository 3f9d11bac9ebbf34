---
# The hpcpack_* variables and their defaults are in meta/argument_specs.yml.

# Without pipelining, the key and the certificate pass through a file on the control node.
ansible_pipelining: true
