---
- name: Look at each host, and install the packages
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: look
    rolespec_validate: false
  vars:
    manifest_family: telemetry

- name: Keep the collector's secrets
  muster.hpc._telemetry:
    step: secrets
  register: muster_secrets
  when: muster_telemetry.hosts[inventory_hostname].member.collectors | length > 0

- name: Let the collector read Slurm
  muster.hpc._telemetry:
    step: grant
  delegate_to: "{{ muster_telemetry.primary or inventory_hostname }}"
  register: muster_granted
  when: inventory_hostname == muster_telemetry.monitor and muster_telemetry.primary | length > 0

- name: Write the configuration, and start the services
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: finish
    rolespec_validate: false

- name: See a poll succeed
  muster.hpc._telemetry:
    step: verify
  when: muster_secrets is not skipped
