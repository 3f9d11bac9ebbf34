---
- name: Look at each host
  muster.hpc._probe:
    family: "{{ manifest_family }}"
    stages: [install, daemons]
  register: muster_host

- name: Install the packages
  ansible.builtin.include_tasks: install.yml
  when: not muster_host.ready
