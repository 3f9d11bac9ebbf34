---
# Three clusters on one network. The stand-in for CycleCloud starts their nodes, from images of the last three hosts.
suite: trixie
hosts:
  azure: {groups: []}
  shead: {groups: [slurm_controller, autoscale], shared: /shared, preinstalled: head}
  sback: {groups: [slurm_controller], shared: /shared, preinstalled: head}
  ghead: {groups: [gridengine_master, autoscale]}
  phead: {groups: [pbs_server, autoscale]}
  simage: {groups: [autoscale_image]}
  gimage: {groups: [autoscale_image]}
  pimage: {groups: [autoscale_image]}
