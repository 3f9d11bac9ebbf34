---
slurm_cluster_name: lab
cluster_groups:
  imaging:
cluster_users:
  alice:
    groups: [imaging]
    # Each is the one line of a .pub file.
    ssh_keys: []
