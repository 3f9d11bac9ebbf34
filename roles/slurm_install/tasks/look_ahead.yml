---
- name: Look at the primary controller
  muster.hpc._slurm_controller:
    step: look_ahead
  run_once: true
  delegate_to: "{{ muster_slurm.primary | default(inventory_hostname) }}"
  register: muster_controller
  when: muster_slurm.present
