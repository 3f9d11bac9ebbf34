---
- name: Look at each host, and install the packages
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: look
    rolespec_validate: false
  vars:
    manifest_family: autoscale

- name: Read the node arrays, and keep the head's secrets
  muster.hpc._autoscale:
    step: head
  register: muster_nodearrays
  when:
    - muster_autoscale.hosts[inventory_hostname].member.part == 'head'
    - muster_autoscale.hosts[inventory_hostname].member.mode != 'off'
    - not muster_host.unready | default(false)

- name: Write the configuration, and run the services
  ansible.builtin.import_role:
    name: muster.hpc.manifest_apply
    tasks_from: finish
    rolespec_validate: false

- name: Have an image trust its controller
  when:
    - muster_autoscale.hosts[inventory_hostname].member.part == 'image'
    - muster_autoscale.hosts[inventory_hostname].member.scheduler == 'slurm'
  block:
    - name: Read the controller's certificate
      muster.hpc._autoscale:
        step: certificate
      delegate_to: "{{ muster_autoscale.hosts[inventory_hostname].head }}"
      register: muster_certificate

    - name: Put it in the image
      muster.hpc._autoscale:
        step: trust
