---
# Every part of the inventory is checked once, before any host is contacted, so Ansible's own check per host is off.
- name: Build the cluster
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Check Slurm's part of the inventory
      ansible.builtin.import_role:
        name: muster.hpc.slurm_install
        tasks_from: check
        rolespec_validate: false

    - name: Check PBS's part of the inventory
      ansible.builtin.import_role:
        name: muster.hpc.pbs_join
        tasks_from: check
        rolespec_validate: false

    - name: Check Grid Engine's part of the inventory
      ansible.builtin.import_role:
        name: muster.hpc.gridengine_join
        tasks_from: check
        rolespec_validate: false

    - name: Check the autoscaler's part of the inventory
      ansible.builtin.import_role:
        name: muster.hpc.autoscale
        tasks_from: check
        rolespec_validate: false

    - name: Check the apps
      ansible.builtin.import_role:
        name: muster.hpc.apps
        tasks_from: check
        rolespec_validate: false

    - name: Check telemetry's part of the inventory
      ansible.builtin.import_role:
        name: muster.hpc.telemetry
        tasks_from: check
        rolespec_validate: false

    - name: Name the hosts
      ansible.builtin.import_role:
        name: muster.hpc.hostname
        rolespec_validate: false

    - name: Install the autoscaler, whose hooks Slurm's configuration names
      ansible.builtin.import_role:
        name: muster.hpc.autoscale
        tasks_from: build
        rolespec_validate: false

    - name: Build Slurm
      ansible.builtin.import_role:
        name: muster.hpc.slurm_install
        tasks_from: build
        rolespec_validate: false

    - name: Build PBS
      ansible.builtin.import_role:
        name: muster.hpc.pbs_join
        tasks_from: build
        rolespec_validate: false

    - name: Build Grid Engine
      ansible.builtin.import_role:
        name: muster.hpc.gridengine_join
        tasks_from: build
        rolespec_validate: false

    - name: Install the apps
      ansible.builtin.import_role:
        name: muster.hpc.apps
        tasks_from: build
        rolespec_validate: false

    - name: Build telemetry
      ansible.builtin.import_role:
        name: muster.hpc.telemetry
        tasks_from: build
        rolespec_validate: false
