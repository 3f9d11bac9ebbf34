---
suite: trixie
hosts:
  head: {groups: [pbs_server], preinstalled: prometheus}
  n1: {groups: [pbs_compute]}
  n2: {groups: [pbs_compute]}
