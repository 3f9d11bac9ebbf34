---
# The tests build the cluster themselves, with accounts and limits.
scenario:
  test_sequence: [destroy, create, verify, destroy]
