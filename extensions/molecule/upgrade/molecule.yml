---
# The tests build the cluster, since it needs a repository that they copy to the hosts.
scenario:
  test_sequence: [destroy, create, verify, destroy]
