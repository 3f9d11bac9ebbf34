---
# The tests build the cluster themselves, through ansible-runner.
scenario:
  test_sequence: [destroy, create, verify, destroy]
