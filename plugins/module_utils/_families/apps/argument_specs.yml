---
argument_specs:
  main:
    short_description: Install interactive apps that run as Slurm jobs
    description:
      - The hosts of C(apps) are Slurm's login and compute nodes. Each gets the catalogue and C(muster app).
      - Every option but O(apps_packages) and O(apps_login_address) is read from the group's first host.
    options:
      apps_shipped:
        description: Which of our own apps to install, with their packages.
        type: list
        elements: str
        default: [jupyterlab, desktop]
      apps_catalogue:
        description: A folder of app files on the control node, relative to the inventory. One may replace ours.
        type: str
      apps_session_folder:
        description: Where a user's sessions are kept, on shared storage. It starts with C(~/), or has C(%u) for the user.
        type: str
        default: ~/.muster/apps
      apps_ports:
        description: The ports that sessions may take on a compute node. A web app takes two, and a desktop three.
        type: str
        default: 20000-20999
      apps_time_limit:
        description: The time limit of a session that names none, unless Slurm gives it a lower one. Or V(UNLIMITED).
        type: str
        default: "8:00:00"
      apps_login_address:
        description: The name by which users reach this login node, for the C(ssh -L) line. By default its own.
        type: str
      apps_jupyter_command:
        description: Shell text that starts the site's own JupyterLab, such as C(module load python && jupyter lab).
        type: str
      apps_jupyter_venv:
        description: A folder on shared storage, in which a virtual environment with JupyterLab is made.
        type: str
      apps_jupyter_requirements:
        description: What that environment holds, each pinned.
        type: list
        elements: str
        default: [jupyterlab==4.4.10]
      apps_packages:
        description: Other packages for any of C(jupyterlab), C(desktop), C(vnc), C(vncpasswd), C(tls) and C(venv), each a list.
        type: dict
        default: {}
