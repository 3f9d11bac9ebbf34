"""What an admin asks of telemetry: Prometheus's answers, and those of `muster history`."""

import json
import shlex
from urllib.parse import urlencode

from .cluster import eventually

FETCH = """
import base64, ssl, sys, urllib.request
login = base64.b64encode(b"muster:" + open("/etc/muster/telemetry/password", "rb").read()).decode()
request = urllib.request.Request(sys.argv[1], headers={"Authorization": f"Basic {login}"})
context = ssl.create_default_context(cafile="/etc/muster/tls/authority.crt")
for each in range(int(sys.argv[2])):
    page = urllib.request.urlopen(request, context=context).read()
print(page.decode())
"""


class Monitor:
    def __init__(self, cluster, host):
        self.cluster, self.host = cluster, host

    def root(self, command):
        return self.cluster.root(self.host, command)

    def fetch(self, port, path, times=1):
        return self.root(shlex.join(["python3", "-c", FETCH, f"https://127.0.0.1:{port}{path}", str(times)]))

    def series(self, query):
        return json.loads(self.fetch(9090, f"/api/v1/query?{urlencode({'query': query})}"))["data"]["result"]

    def figures(self, query, *labels):
        """Those that are not 0, by the values of `labels` with a space between."""
        found = {
            " ".join(each["metric"].get(key, "") for key in labels): each["value"][1] for each in self.series(query)
        }
        return {key: float(number) for key, number in found.items() if float(number)}

    def comes_to(self, expected, query, *labels):
        seen = []

        def agrees():
            seen[:] = [self.figures(query, *labels)]
            return seen == [expected]

        try:
            eventually(agrees, 60)
        except AssertionError:
            raise AssertionError(f"{query} gives {seen}, and not {expected}") from None

    def history(self, question):
        return json.loads(self.root(f"muster history {question} --format json"))
