---
- name: Look at each host, and install the packages
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: look
    rolespec_validate: false
  vars:
    manifest_family: apps

- name: Make JupyterLab's virtual environment
  ansible.builtin.pip:
    name: "{{ muster_host.steps.venv.requirements }}"
    virtualenv: "{{ muster_host.steps.venv.path }}"
    virtualenv_command: /usr/bin/python3 -m venv
    umask: "0022"
  when: muster_host.steps.venv | default({}) | length > 0

- name: Write the catalogue
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: finish
    rolespec_validate: false
