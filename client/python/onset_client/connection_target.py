"""Resolves the server and the token by the same rules as the command line."""

import fcntl
import ipaddress
import os
import subprocess
import tempfile
import time
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from .records import OnsetError

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str = field(repr=False)
    # In PEM. Without one, the system's authorities are trusted.
    certificate: str = ""

    def get_endpoint(self) -> "Endpoint":
        return self

    def close(self) -> None:
        pass


class ConnectionTarget(Protocol):
    def get_endpoint(self) -> Endpoint: ...
    def close(self) -> None: ...


def _get_xdg_directory(variable: str, fallback: str) -> Path:
    directory = Path(os.environ.get(variable, ""))
    return (directory if directory.is_absolute() else Path.home() / fallback) / "onset"


def _read_login_file(name: str) -> str:
    path = _get_xdg_directory("XDG_CONFIG_HOME", ".config") / name
    return path.read_text() if path.is_file() else ""


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _make_url(server: str, has_certificate: bool) -> str:
    """HOST:PORT is the gRPC address, and HTTP is at the next port."""
    address = urlsplit(server if "://" in server else "//" + server)
    is_local = _is_loopback(address.hostname)
    if address.scheme == "https" or (address.scheme == "http" and is_local):
        return server
    if address.scheme or address.port is None:
        raise ValueError(
            f"server is '{server}'; expected HOST:PORT, an https URL, or an http URL on loopback"
        )
    scheme = "http" if is_local and not has_certificate else "https"
    return f"{scheme}://{server.rpartition(':')[0]}:{address.port + 1}"


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    process.communicate()


class Store:
    """Connects to the coordinator that owns a store, or runs one until `close`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory.absolute()
        self._stop_server: weakref.finalize[[subprocess.Popen[bytes]], Store] | None = None

    def get_endpoint(self) -> Endpoint:
        # There is no address while the owner is starting or stopping.
        for _ in range(100):
            if not self._is_owned():
                self._start_server()
            self._check_owner_is_running()
            try:
                return Endpoint(
                    *((self._directory / name).read_text() for name in ("url", "token"))
                )
            except FileNotFoundError:
                time.sleep(0.1)
        raise OnsetError("FAILED_PRECONDITION", f"the owner of {self._directory} serves no HTTP")

    def close(self) -> None:
        if self._stop_server is not None:
            self._stop_server()

    def _is_owned(self) -> bool:
        try:
            with (self._directory / "lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False

    def _check_owner_is_running(self) -> None:
        try:
            pid = int((self._directory / "lock").read_text())
            state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        except (OSError, ValueError):
            return
        if state == "T":
            raise OnsetError(
                "FAILED_PRECONDITION",
                f"process {pid} owns the store {self._directory} and is stopped; "
                f"resume it with `fg` or `kill -CONT {pid}`",
            )

    def _start_server(self) -> None:
        self.close()
        command = ["onset", "serve", "--store", str(self._directory), "--listen", "127.0.0.1:0"]
        with tempfile.TemporaryFile() as log:
            # In a session of its own, so that interrupting a wait does not stop it.
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
            self._stop_server = weakref.finalize(self, _stop_process, process)
            assert process.stdout is not None
            if not process.stdout.readline() and not self._is_owned():
                log.seek(0)
                raise OnsetError("FAILED_PRECONDITION", log.read().decode(errors="replace").strip())


def resolve_target(
    store: StrPath | None, server: str | None, token: str | None, certificate: StrPath | None
) -> ConnectionTarget:
    if not store and not server:
        store, server = os.environ.get("ONSET_STORE"), os.environ.get("ONSET_SERVER")
    if store and server:
        raise ValueError(f"both a store ({store}) and a server ({server}) are set; expected one")
    login = _read_login_file("server")
    server = server or login
    if store or not server:
        return Store(Path(store or _get_xdg_directory("XDG_DATA_HOME", ".local/share")))
    saved_token, trusted = (
        (_read_login_file("token"), _read_login_file("server.pem")) if server == login else ("", "")
    )
    if certificate := certificate or os.environ.get("ONSET_CERTIFICATE"):
        trusted = Path(certificate).read_text()
    token = token or os.environ.get("ONSET_TOKEN") or saved_token
    return Endpoint(_make_url(server, bool(trusted)), token.strip(), trusted)
