---
- name: Look at each machine
  muster.hpc._probe:
    family: cluster_base
    stages: [install, daemons, mounts, people]
  register: muster_host

- name: Apply the differences
  ansible.builtin.include_tasks: host.yml
  when: muster_host.due | default(false)
