---
cluster_nvidia_driver: true
slurm_pam_adopt: true
