---
suite: trixie
hosts:
  head: {groups: []}
  n1: {groups: [hpcpack_compute]}
  n2: {groups: [hpcpack_compute]}
