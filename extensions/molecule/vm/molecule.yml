---
# Emulated machines, for `make vm`. The tests build the cluster themselves.
scenario:
  test_sequence: [destroy, create, verify, destroy]
