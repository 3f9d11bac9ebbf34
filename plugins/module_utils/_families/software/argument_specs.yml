---
argument_specs:
  main:
    short_description: Install compilers, MPI, modules and rootless containers
    description:
      - For the hosts of C(software), which are usually the compute and login nodes. All come from the distribution.
      - A part that is switched off keeps its packages.
    options:
      software_compilers:
        description: Whether to install GCC for C, C++ and Fortran, and make.
        type: bool
        default: true
      software_mpi:
        description: Whether to install Open MPI, which C(srun) starts through PMIx.
        type: bool
        default: true
      software_modules:
        description: Whether to install Lmod, for login shells and batch scripts.
        type: bool
        default: true
      software_module_folders:
        description: The folders of the site's module files. They come before the distribution's.
        type: list
        elements: str
        default: [/opt/modulefiles]
      software_containers:
        description: The container runtime. V(auto) is Apptainer where the distribution has it, and else Charliecloud.
        type: str
        choices: [auto, apptainer, charliecloud, none]
        default: auto
      software_task_files:
        description:
          - Files of your own Ansible tasks, which run on this host before its scheduler opens it.
          - Each runs once, and again when its text changes. A relative path starts at the inventory's folder.
        type: list
        elements: str
        default: []
      software_rerun_tasks:
        description: Whether O(software_task_files) run although their text is the same. Give it with C(-e).
        type: bool
        default: false
