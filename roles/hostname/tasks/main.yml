---
- name: Work out each host's name
  muster.hpc._inventory:
    family: hostname
  run_once: true
  register: muster_names

- name: Register the hosts that have a name to keep
  ansible.builtin.include_tasks: register.yml
  when: inventory_hostname in muster_names.hosts
