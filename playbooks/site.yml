---
- name: Build the cluster
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Check the inventory
      ansible.builtin.import_tasks: tasks/check.yml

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

    - name: Join HPC Pack's nodes
      ansible.builtin.import_role:
        name: muster.hpc.hpcpack_join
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
