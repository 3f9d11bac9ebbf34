---
# The address, the login and the cluster come from the CYCLECLOUD_* variables, which AWX's credential sets.
plugin: muster.hpc.cyclecloud
