---
# ansible-playbook -i hosts playbooks/image.yml
- name: Install Slurm on hosts that are to become images
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Install Slurm on hosts that are to become images
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: image
