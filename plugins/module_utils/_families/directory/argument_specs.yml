---
argument_specs:
  main:
    short_description: Take users and groups from LDAP or Active Directory
    description:
      - For the hosts of C(directory), which should be all of the cluster's. They get SSSD, over verified TLS, and join no domain.
      - A timer on the head gives each person a home and their Slurm accounts, and bars those who have left.
    options:
      directory_uris:
        description: The servers, as C(ldaps://name), or as C(ldap://name) for StartTLS. Each is tried in turn.
        type: list
        elements: str
        default: []
      directory_base:
        description: The entry under which the users and groups are, such as V(dc=example,dc=org).
        type: str
      directory_bind_dn:
        description: The entry as which the hosts read the directory. By default they read it with no login.
        type: str
      directory_bind_password:
        description: Its password, from Vault.
        type: str
        no_log: true
      directory_authority:
        description: The text of the certificate that the servers' certificates lead to. By default the host's own authorities.
        type: str
      directory_schema:
        description: How users and groups are written. V(auto) looks, whenever SSSD's settings change.
        type: str
        choices: [auto, rfc2307, rfc2307bis, ad]
        default: auto
      directory_sssd_conf:
        description:
          - By section, settings of C(sssd.conf) over Muster's. The directory's own section is C(domain). V(null) removes one.
        type: dict
        default: {}
      directory_ssh_keys:
        description: Whether sshd also takes the keys in each user's C(sshPublicKey).
        type: bool
        default: true
      directory_admin_groups:
        description: The directory's groups whose members may log in on every host.
        type: list
        elements: str
        default: []
      directory_login_groups:
        description:
          - The groups whose members may log in on this host, unless it is a service host.
          - By default those of O(directory_accounts), and without that everyone.
        type: list
        elements: str
      directory_service_host:
        description:
          - Whether only local users and O(directory_admin_groups) may log in on this host.
          - By default true, except on login nodes, compute nodes, and the head of a scheduler that has no login node.
        type: bool
      directory_accounts:
        description:
          - Cluster-wide. By Slurm account, the C(groups) whose members are in it, by default the one of its name.
          - The members of its C(coordinators) groups are in it too, and coordinate it. Limits and parents go in C(slurm_accounts).
        type: dict
        default: {}
      directory_home_folders:
        description: The folders under which a missing home is made. With none, no home is made.
        type: list
        elements: str
        default: [/home]
      directory_sync_seconds:
        description: The pause between two readings of the directory.
        type: int
        default: 120
