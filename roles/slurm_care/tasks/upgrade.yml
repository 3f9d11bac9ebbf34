---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Check the release
  muster.hpc._slurm_care:
    step: upgrade.check
  run_once: true

- name: Look at each host's packages
  muster.hpc._slurm_care:
    step: upgrade.survey
  register: muster_survey

- name: Plan the order
  muster.hpc._slurm_care:
    step: upgrade.plan
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  register: muster_upgrade

- name: Stop here in check mode
  ansible.builtin.meta: end_play
  when: ansible_check_mode

- name: Download the packages
  muster.hpc._slurm_care:
    step: upgrade.download
  when: muster_survey.moves

- name: Back up
  ansible.builtin.import_tasks: save.yml
  when: muster_upgrade.backs_up

- name: Note the backup for a later try
  muster.hpc._slurm_care:
    step: upgrade.note_backup
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  when: muster_upgrade.backs_up

- name: Upgrade the database host and the controllers
  ansible.builtin.include_tasks: upgrade_heads.yml
  when: muster_upgrade.phases.heads | length > 0

- name: Upgrade one more host, and then the others
  ansible.builtin.include_tasks: upgrade_nodes.yml
  loop: [first, others]
  loop_control:
    loop_var: muster_phase
  when: muster_upgrade.phases[muster_phase] | length > 0

- name: Note that it is done
  muster.hpc._slurm_care:
    step: upgrade.end
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"

- name: Hand the hosts that moved to whoever started the run
  ansible.builtin.set_stats:
    data:
      upgraded_hosts: "{{ muster_upgrade.phases.values() | flatten | unique }}"
  run_once: true
