---
- name: Look at the cluster
  ansible.builtin.import_role:
    name: muster.hpc.slurm_install
    tasks_from: look
    rolespec_validate: false

- name: Examine the cluster from its controller
  muster.hpc._slurm_care:
    step: doctor.examine_cluster
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  register: muster_diagnosis

- name: Examine each host
  muster.hpc._slurm_care:
    step: doctor.examine
  register: muster_examined

- name: Compare the configuration with the inventory
  muster.hpc._slurm_care:
    step: doctor.report
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  register: muster_report
