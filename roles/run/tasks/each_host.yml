---
- name: "{{ muster_step.title }}"
  muster.hpc._run:
    part: each_host
    at: "{{ muster_step.at }}"
