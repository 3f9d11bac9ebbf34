---
suite: trixie
hosts:
  head: {groups: [gridengine_master], preinstalled: prometheus}
  n1: {groups: [gridengine_compute]}
  n2: {groups: [gridengine_compute]}
