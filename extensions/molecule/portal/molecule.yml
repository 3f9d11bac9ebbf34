---
# The tests build the cluster themselves, with accounts and a catalogue of their own.
scenario:
  test_sequence: [destroy, create, verify, destroy]
