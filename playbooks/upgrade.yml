---
# ansible-playbook -i hosts playbooks/upgrade.yml -e upgrade_to=RELEASE
- name: Upgrade Slurm
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Upgrade Slurm
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: upgrade
