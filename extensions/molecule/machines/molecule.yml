---
# The tests build the cluster themselves, once the site's firewalls are up.
scenario:
  test_sequence: [destroy, create, verify, destroy]
