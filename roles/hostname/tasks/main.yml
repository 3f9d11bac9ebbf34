---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Name the hosts
  ansible.builtin.import_tasks: build.yml
