---
- name: Ask each host whose it is, and what the run would take away
  muster.hpc._probe:
    family: standing
  register: muster_host

- name: Go on only if nothing speaks against this run
  muster.hpc._gate:
  run_once: true
