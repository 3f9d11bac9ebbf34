"""The rehearsal's reasoning, on what Slurm prints. shared/slurm/test_3_rehearsal.py has it on real daemons."""

import struct
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm import replies
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal import nodes, saved
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.accounts import Accounts
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.asking import words_of
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.comparison import Faults
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.queue import FIELDS, Entry, Queue
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.scheduling import Scheduler
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.shadow.files import Files
from hypothesis import given
from hypothesis import strategies as st
