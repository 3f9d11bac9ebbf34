---
- name: Set up the heads and the images
  ansible.builtin.include_tasks: host.yml
  when: inventory_hostname in muster_autoscale.hosts
