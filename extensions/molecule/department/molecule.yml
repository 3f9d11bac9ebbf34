---
# The tests build the cluster themselves, once the site's directory is up.
scenario:
  test_sequence: [destroy, create, verify, destroy]
