---
# Without pipelining, a module's options, secrets included, pass through a file on the control node.
ansible_pipelining: true
