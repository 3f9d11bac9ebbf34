---
- name: "{{ muster_step.title }}"
  muster.hpc._run:
    part: once
    at: "{{ muster_step.at }}"
  run_once: true
  delegate_to: "{{ muster_step.host or inventory_hostname }}"
  no_log: true
  register: muster_revealed
