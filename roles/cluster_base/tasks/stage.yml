---
- name: Apply the stage {{ muster_stage }}
  ansible.builtin.include_role:
    name: muster.hpc.manifest_apply
    rolespec_validate: false
  vars:
    manifest_steps: "{{ muster_host.steps[muster_stage] }}"
  when: muster_host.steps[muster_stage] | default({}) | length > 0
