---
# ansible-playbook -i hosts playbooks/adopt.yml -e adopt_to=FOLDER
- name: Take over a running Slurm cluster
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Contact no host when a file is given
      ansible.builtin.meta: end_play
      when: adopt_from | default('') | length > 0

    - name: Take over a running Slurm cluster
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: adopt

- name: Read a slurm.conf in place of a cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop here unless a file is given
      ansible.builtin.meta: end_play
      when: adopt_from | default('') | length == 0

    - name: Read a slurm.conf in place of a cluster
      ansible.builtin.import_role:
        name: muster.hpc.run
        rolespec_validate: false
      vars:
        muster_job: adopt_from
