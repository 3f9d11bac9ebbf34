---
slurm_cluster_name: department

directory_uris: [ldaps://ldap.example.org]
directory_base: dc=example,dc=org
# Where the directory needs a login, or has an authority of its own:
# directory_bind_dn: cn=cluster,dc=example,dc=org
# directory_bind_password: "{{ vault_directory_password }}"
# directory_authority: "{{ lookup('file', inventory_dir + '/authority.pem') }}"
directory_admin_groups: [hpc-admins]
directory_accounts:
  physics: {groups: [physics], coordinators: [physics-leads]}
  chemistry:

slurm_accounts:
  accounts:
    physics: {Fairshare: 60}
    chemistry: {Fairshare: 40}

cluster_mounts:
  /data: {source: "files.example.org:/export/data"}
  /opt/modulefiles: {export: true}

cluster_projects:
  physics:
  chemistry:

cluster_packages:
  software: [python3-yaml]
