---
# The example gives the groups. A container cannot serve or mount NFS, so a volume is their shared /home.
suite: trixie
hosts:
  head: {groups: [], shared: /home, preinstalled: head}
  login1: {groups: [], shared: /home, preinstalled: node-software}
  c01: {groups: [], shared: /home, preinstalled: node-software}
  c02: {groups: [], shared: /home, preinstalled: node-software}
