---
suite: trixie
hosts:
  head: {groups: [pbs_server], preinstalled: prometheus, shared: /home}
  n1: {groups: [pbs_compute], shared: /home}
  n2: {groups: [pbs_compute], shared: /home}
