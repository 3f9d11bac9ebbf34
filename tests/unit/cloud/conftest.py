import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.client import CycleCloud
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.connection import Connection
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.transport import Transport
from lab.certificates import issue
from stand_ins.cyclecloud import Cloud, listen
from stand_ins.machine import InstantClock

NO_STANDALONE_DNS = {"hosts": {"standalone_dns": {"enabled": False}}}


class Served:
    def __init__(self, ca_path, certificate):
        slurm = {"node_prefix": "My_Lab-", "accounting": {"enabled": True, "password": "db-secret"}}
        arrays = {
            name: {"Configuration": {"slurm": {**slurm, "role": role}, "cyclecloud": NO_STANDALONE_DNS}}
            for name, role in (("scheduler", "scheduler"), ("hpc", "execute"), ("login", "login"))
        }
        arrays["hpc"].update(sizes=["Standard_F2s_v2", "Standard_HB120rs_v3"], maxCount=60)
        self.clock = InstantClock()
        self.state = Cloud("my lab/é 100%?#", arrays, "pä55:word", now=self.clock.now)
        self.server = listen(self.state, certificate)
        self.options = {
            "url": f"https://127.0.0.1:{self.server.server_port}/",
            "username": "muster",
            "password": self.state.password,
            "cluster": self.state.name,
            "ca_path": str(ca_path),
        }

    @property
    def environment(self):
        return {f"CYCLECLOUD_{name.upper()}": value for name, value in self.options.items()}

    def client(self, **options):
        connection = Connection.resolve({**self.options, **options}, {})
        return CycleCloud(connection, Transport(connection, backoff=0))


@pytest.fixture(scope="session", name="certificates")
def certificates_for_loopback(tmp_path_factory):
    return issue(tmp_path_factory.mktemp("tls"), "127.0.0.1")


@pytest.fixture(name="cloud")
def stand_in(certificates):
    served = Served(*certificates)
    yield served
    served.server.shutdown()
    served.server.server_close()
