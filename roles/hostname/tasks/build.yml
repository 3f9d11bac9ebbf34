---
- name: Register the hosts that have a name to keep
  ansible.builtin.include_tasks: register.yml
  when: inventory_hostname in muster_names.hosts
