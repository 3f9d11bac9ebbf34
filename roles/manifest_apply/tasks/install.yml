---
- name: Apply the differences
  ansible.builtin.include_tasks: main.yml
  vars:
    manifest_steps: "{{ muster_host.steps.install }}"

- name: Look at what was installed
  muster.hpc._probe:
    family: "{{ manifest_family }}"
    installed: true
  register: muster_host
