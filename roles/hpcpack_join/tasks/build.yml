---
- name: Set up the nodes, and join them
  ansible.builtin.include_tasks: host.yml
  when: inventory_hostname in muster_hpcpack.hosts
