---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Join the nodes
  ansible.builtin.import_tasks: build.yml
