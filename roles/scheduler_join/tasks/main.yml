---
- name: Look at each host, and install the packages
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: look
    rolespec_validate: false
  vars:
    manifest_family: "{{ scheduler_family }}"

- name: Write the configuration, and start the daemons
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: finish
    rolespec_validate: false

- name: Prepare the head, and join the nodes
  muster.hpc._join_head:
    family: "{{ scheduler_family }}"
  run_once: true
  delegate_to: "{{ scheduler_head }}"
  register: muster_joined

- name: Fail the hosts that did not join
  ansible.builtin.fail:
    msg: "{{ muster_joined.failed_hosts[inventory_hostname] }}"
  when: inventory_hostname in muster_joined.failed_hosts
