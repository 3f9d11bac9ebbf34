---
- name: Check the inventory
  ansible.builtin.import_tasks: check.yml

- name: Choose and verify the backup
  muster.hpc._slurm_care:
    step: restore.choose
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  register: muster_restore

- name: Look at the database, and at each host's jobs and keys
  muster.hpc._slurm_care:
    step: restore.look
  register: muster_restoring

- name: Refuse what would lose something
  muster.hpc._slurm_care:
    step: restore.confirm
  run_once: true
  register: muster_restore_plan

- name: Stop here in check mode
  ansible.builtin.meta: end_play
  when: ansible_check_mode

- name: Fetch the keys that the head has lost
  muster.hpc._slurm_care:
    step: restore.fetch_keys
  run_once: true
  delegate_to: "{{ muster_restore_plan.key_holder or inventory_hostname }}"
  no_log: true
  register: muster_keys_in_use
  when: muster_restore_plan.key_holder | length > 0

- name: Note the queue as it is, and stop the primary controller
  muster.hpc._slurm_care:
    step: restore.begin
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  when: muster_restore.due

- name: Stop the backup controllers
  muster.hpc._slurm_care:
    step: restore.stop_controller
  when: muster_restore.due and 'slurm_controller' in group_names and inventory_hostname != muster_slurm.primary

- name: Restore the state and the record
  muster.hpc._slurm_care:
    step: restore.restore_state
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  register: muster_restored
  when: muster_restore.due or muster_restore.home_due

- name: Name the hosts
  ansible.builtin.import_role:
    name: muster.hpc.hostname
    tasks_from: main
    rolespec_validate: false

- name: Give each host what the daemons need
  ansible.builtin.import_role:
    name: muster.hpc.slurm_install
    tasks_from: prepare
    rolespec_validate: false
  vars:
    muster_new_keys: true

- name: Run slurmdbd on a database that stays
  ansible.builtin.import_tasks: slurmdbd.yml
  when: muster_restore.due and not muster_restoring.due | default(true)

- name: Ask the nodes and the database what has become of the backup's jobs
  muster.hpc._slurm_care:
    step: restore.look_again
  register: muster_since
  when: muster_restore.due

- name: Note the database's answer for a later try
  muster.hpc._slurm_care:
    step: restore.note_database
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  when: muster_restore.due and muster_slurm.database | length > 0

- name: Restore the database
  muster.hpc._slurm_care:
    step: restore.restore_database
  when: muster_restoring.due | default(false)

- name: Run slurmdbd on the restored database
  ansible.builtin.import_tasks: slurmdbd.yml
  when: muster_restore.due and muster_restoring.due | default(false)

- name: Go on only with the database and the busy nodes
  muster.hpc._slurm_care:
    step: restore.confirm_hosts
  run_once: true

- name: Take the jobs that have ended out of the queue
  muster.hpc._slurm_care:
    step: restore.settle
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
  when: muster_restore.due

- name: Give those jobs their own records again
  muster.hpc._slurm_care:
    step: restore.mend_history
  when: muster_since.set_aside | default(false)

- name: Run the daemons
  ansible.builtin.import_role:
    name: muster.hpc.slurm_install
    tasks_from: run
    rolespec_validate: false
