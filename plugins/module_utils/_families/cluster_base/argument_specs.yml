---
argument_specs:
  main:
    short_description: Users, a shared /home, time and names for freshly installed machines
    description:
      - For the hosts of C(cluster_base). No part touches what the site manages in another way.
      - C(/home) and the time come from the host of C(cluster_storage), or else from the scheduler's head.
      - On every host of the cluster, in that group or not, an active firewalld or ufw is opened to the others.
    options:
      cluster_users:
        description:
          - By name, each user's C(ssh_keys), C(groups), primary C(group), C(shell), C(comment), Slurm C(account) and C(uid).
          - A group or key that Muster granted is taken back once it is no longer declared.
          - A user who is taken out is locked, and keeps their files. While this is not set, no user is touched.
        type: dict
      cluster_groups:
        description: By name, each group with an optional C(gid).
        type: dict
        default: {}
      cluster_slurm_accounts:
        description: Whether, with accounting on, each user whom C(slurm_accounts) does not place gets an account.
        type: bool
        default: true
      cluster_allow_removals:
        description:
          - Whether a run may remove many users, accounts, nodes, partitions or settings at once. Give it with C(-e).
          - It holds for the whole cluster, in this group or not, and lets no job end.
        type: bool
        default: false
      cluster_take_over:
        description:
          - Whether a run may take a host that belongs to another cluster, or to one whose head is lost. Give it with C(-e).
          - It holds for any host, in this group or not. One that runs a job is never taken.
        type: bool
        default: false
      cluster_home:
        description: Whether to share C(/home) over NFS.
        type: bool
        default: true
      cluster_time:
        description: Whether to install chrony on a host that has no time service of the site's.
        type: bool
        default: true
      cluster_time_servers:
        description: NTP servers for the host that serves the time, beside the distribution's.
        type: list
        elements: str
        default: []
      cluster_names:
        description: Whether to add the cluster's names that do not resolve to C(/etc/hosts).
        type: bool
        default: true
      cluster_nvidia_driver:
        description: Whether to install NVIDIA's driver on a host that has no C(nvidia-smi).
        type: bool
        default: false
      cluster_nvidia_packages:
        description: Its packages, in place of the distribution's.
        type: list
        elements: str
        default: []
      cluster_login_limits:
        description:
          - Whether a login node, in this group or not, limits each user's CPU, memory and processes.
          - By default on where the host has cgroup v2 and is set up for the first time, and else as it is.
          - A change holds from a user's next login with no other session open.
        type: bool
      cluster_login_slice:
        description: systemd's C(CPUQuota), C(MemoryMax) and C(TasksMax) for each user. By default a quarter of the host, and 4096.
        type: dict
        default: {}
      cluster_admin_groups:
        description: The groups whose members have no such limits, as root, Ansible's user and C(directory_admin_groups).
        type: list
        elements: str
        default: [sudo, wheel, adm]
      cluster_guard_upgrades:
        description:
          - Whether C(needrestart) and C(unattended-upgrades) leave the cluster's daemons and GPU drivers alone, and never reboot.
          - It holds for any host, in this group or not.
        type: bool
        default: true
      cluster_firewall:
        description: Whether to open this host's ports in an active firewall.
        type: bool
        default: true
      cluster_networks:
        description: Networks that count as the cluster's for the firewall, NFS and time, such as that of cloud nodes.
        type: list
        elements: str
        default: []
