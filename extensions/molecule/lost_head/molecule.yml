---
# The tests build the cluster themselves, with their own variables.
scenario:
  test_sequence: [destroy, create, verify, destroy]
