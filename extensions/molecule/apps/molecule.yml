---
# The tests build the cluster themselves, with a catalogue of their own.
scenario:
  test_sequence: [destroy, create, verify, destroy]
