---
argument_specs:
  main:
    short_description: Mount the site's storage, and make project folders and quotas
    description:
      - For every host that is in one of Muster's groups. The storage host is that of C(cluster_storage), or else the head.
    options:
      cluster_mounts:
        description:
          - By mount point, its C(source), C(type) (by default V(nfs)), C(options), and the inventory C(groups) that have it (by default all).
          - With C(export) true, the storage host serves its own folder of that name. With neither that nor C(source), you mount it.
          - A compute node takes no job while one is missing. While this is not set, no mount is touched.
        type: dict
      cluster_projects:
        description:
          - By name, a folder on the storage host that only its C(group) can use (by default of the same name), with an optional C(quota) such as V(2T).
          - A folder that is no longer listed stays.
        type: dict
      cluster_projects_folder:
        description: Where those folders are. Outside C(/home), list it in O(cluster_mounts) with C(export).
        type: str
        default: /home/projects
      cluster_home_quota:
        description:
          - The space that each user has on the storage host's C(/home), such as V(50G). V(0) lifts it.
          - A user's limit that you have set with C(setquota) stays.
        type: str
