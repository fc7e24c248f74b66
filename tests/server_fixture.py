"""A real coordinator and real workers, and gRPC stubs made from the protos."""

import contextlib
import importlib
import json
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import grpc
import grpc_tools
from google.protobuf import message_factory
from grpc_tools import protoc

PROTO = Path(__file__).resolve().parents[1] / "proto"


def load_stubs(directory):
    """Every message class by name, and `methods`: every RPC's descriptor by name."""
    files = sorted(PROTO.glob("onset/v1/*.proto"))
    standard_protos = Path(grpc_tools.__file__).parent / "_proto"
    arguments = [
        f"-I{PROTO}",
        f"-I{standard_protos}",
        f"--python_out={directory}",
        *map(str, files),
    ]
    assert protoc.main(["protoc", *arguments]) == 0
    sys.path.insert(0, str(directory))
    api = SimpleNamespace(methods={})
    for file in files:
        module = importlib.import_module(f"onset.v1.{file.stem}_pb2")
        for name in module.DESCRIPTOR.message_types_by_name:
            setattr(api, name, getattr(module, name))
        for service in module.DESCRIPTOR.services_by_name.values():
            api.methods |= {method.name: method for method in service.methods}
    return api


def wait_until(condition, timeout=60):
    """Polls `condition()` for up to `timeout` seconds, and returns its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.02)
    return value


def make_probe_study(name, task_count=1, seconds=0.0, header=""):
    return f'name = "{name}"\n{header}\n[probe.{name}]\ntasks = {task_count}\nseconds = {seconds}\n'


class Server:
    def __init__(self, onset, api, *options):
        self.onset, self.api, self.options = onset, api, options
        self.log = onset.directory / "server.log"
        self.workers = []
        self.start()

    def start(self):
        listen = () if "--listen" in self.options else ("--listen", "127.0.0.1:0")
        with self.log.open("a") as log:
            self.process = self.onset.start("serve", "--json", *listen, *self.options, stderr=log)
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        self.announcement = json.loads(line)
        self.address = self.announcement["address"]
        self.token = (self.onset.store / "token").read_text()
        private_address = (self.onset.store / "address").read_text()
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", 64 << 20)]
        self.channel = grpc.insecure_channel(private_address, options)

    def stop(self, signal_number=signal.SIGTERM):
        self.channel.close()
        self.process.send_signal(signal_number)
        self.process.stdout.close()
        return self.process.wait(timeout=60)

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        if self.process.poll() is None:
            assert self.stop() == 0, self.log.read_text()
        # A worker that a sanitizer stops is replaced, so only its log shows it.
        log = self.log.read_text()
        assert "Sanitizer" not in log and "runtime error" not in log, log

    def add_worker(self, *options):
        with self.log.open("a") as log:
            self.workers.append(self.onset.start("worker", *options, stdout=log, stderr=log))
        return self.workers[-1]

    def call_rpc(self, method, request=None, /, token=None, **fields):
        """Calls an RPC as the admin, or with `token` ("" for none)."""
        method = self.api.methods[method]
        request_type = message_factory.GetMessageClass(method.input_type)
        request_kind = "stream" if method.client_streaming else "unary"
        response_kind = "stream" if method.server_streaming else "unary"
        stub = getattr(self.channel, f"{request_kind}_{response_kind}")(
            f"/{method.containing_service.full_name}/{method.name}",
            request_type.SerializeToString,
            message_factory.GetMessageClass(method.output_type).FromString,
        )
        token = self.token if token is None else token
        metadata = [("authorization", f"Bearer {token}")] if token else []
        request = request_type(**fields) if request is None else request
        return stub(request, metadata=metadata, timeout=300)

    def create_token(self, user, role="member"):
        return self.call_rpc("CreateToken", user=user, role=role).secret

    def submit_study(self, text, **options):
        return self.call_rpc("Submit", toml=text, **options).id

    def get_status(self, study):
        return self.call_rpc("GetStudy", ref=str(study))

    def wait_for_study(self, study):
        return self.call_rpc("WaitStudy", ref=str(study), timeout=240)

    def run_study(self, text, **options):
        return self.wait_for_study(self.submit_study(text, **options))

    def get_request_worker_pids(self):
        pids = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            # A process may end at any time.
            with contextlib.suppress(OSError):
                parent_pid = int(stat.read_text().rpartition(")")[2].split()[1])
                if parent_pid == self.process.pid:
                    if b"\0request-worker\0" in stat.with_name("cmdline").read_bytes():
                        pids.append(int(stat.parent.name))
        return pids

    def list_busy_workers(self):
        return list(self.call_rpc("ListWorkers", state="busy").workers)
