"""Plain HTTP requests to a server that a test has started."""

import http.client
import json
import socket
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

DIAGRAM = """
name = "oscillator"
[system.rates]
equations = { u = "A - (B + 1)*u + u^2*v", v = "B*u - u^2*v" }
parameters = { A = 2, B = 1 }
[bifurcations.diagram]
from = "rates"
vary = { B = [1, 6] }
"""

SWEEP = """
name = "sweep"
[simulate.runs]
system = "brusselator"
parameters = { A = 2, B = [3, 4, 6] }
grid = [16, 24]
duration = 4
frames = 9
[features.means]
from = "runs"
kind = "mean"
"""


def find_free_port_pair():
    """A port on loopback that is free, and whose next one is too."""
    while True:
        with socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", 0))
            port = first.getsockname()[1]
            try:
                second.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
            return port


class HttpClient:
    def __init__(self, server):
        self.server = server
        self.url = urlsplit(server.announcement["http"])

    def open_response(self, method, target, body=None, token=None, headers=()):
        """As the admin, or with `token` ("" for none)."""
        token = self.server.token if token is None else token
        headers = dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
        connection = http.client.HTTPConnection(self.url.netloc, timeout=120)
        connection.request(method, target, body, headers | {"Connection": "close"})
        return connection.getresponse()

    def send_request(self, *arguments, **options):
        with self.open_response(*arguments, **options) as response:
            body = response.read()
        is_json = response.headers["Content-Type"] == "application/json" and body
        return SimpleNamespace(
            status=response.status,
            headers=response.headers,
            body=body,
            json=json.loads(body) if is_json else None,
        )

    def get(self, path, token=None, **query):
        return self.send_request("GET", f"{path}?{urlencode(query)}", token=token)

    def post(self, method, token=None, **fields):
        return self.send_request("POST", f"/v1/{method}", json.dumps(fields), token)

    def open_socket(self):
        return socket.create_connection((self.url.hostname, self.url.port), timeout=60)
