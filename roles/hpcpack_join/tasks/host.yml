---
- name: Look at each host, and install the packages
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: look
    rolespec_validate: false
  vars:
    manifest_family: hpcpack

- name: Keep the node manager from starting without a key
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: finish
    rolespec_validate: false

- name: Run the node manager on our settings
  muster.hpc._hpcpack_agent:
    member: "{{ muster_hpcpack.hosts[inventory_hostname].member }}"
    secrets:
      key: "{{ hpcpack_authentication_key }}"
      certificate: "{{ hpcpack_certificate }}"
      password: "{{ hpcpack_certificate_password | default('', true) }}"
  when: muster_host.steps.agent | default([]) | length > 0

- name: Join the nodes
  muster.hpc._hpcpack_join:
  run_once: true
  register: muster_joined

- name: Fail the hosts that did not join
  ansible.builtin.fail:
    msg: "{{ muster_joined.failed_hosts[inventory_hostname] }}"
  when: inventory_hostname in muster_joined.failed_hosts
