---
- name: Run slurmdbd
  muster.hpc._slurm_database:
    conf: "{{ slurm_dbd_conf | default({}, true) }}"
    password: "{{ slurm_database_password | default(omit, true) }}"
    owner: "{{ muster_slurm.slurm_user }}"
    keeps_case: "{{ muster_slurm.accounts.keeps_case | default(false) }}"
    prefix: "{{ slurm_prefix | default(omit, true) }}"
    conf_dir: "{{ slurm_conf_dir | default(omit, true) }}"
