"""A TCP proxy on loopback, in front of a test's server, that drops connections on request."""

import contextlib
import select
import socket
import threading


class LossyProxy:
    def __init__(self, get_server_address):
        self.get_server_address = get_server_address
        self.should_drop = lambda: False
        self.drop_count = 0
        # Held during `should_drop`, which may restart the server.
        self.lock = threading.Lock()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept_clients, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def set_fault(self, should_drop):
        """`should_drop()` is called before each block that the server sends is passed on."""
        with self.lock:
            self.should_drop = should_drop

    def drop_once_when(self, condition):
        expected_count = self.drop_count + 1
        self.set_fault(lambda: self.drop_count < expected_count and condition())

    def accept_clients(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.relay_bytes, args=(client,), daemon=True).start()

    def relay_bytes(self, client):
        with self.lock:
            host, port = self.get_server_address().split(":")
        with contextlib.suppress(OSError), client, socket.create_connection((host, port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (block := source.recv(1 << 16)):
                        return
                    with self.lock:
                        if source is server and self.should_drop():
                            self.drop_count += 1
                            return
                    (client if source is server else server).sendall(block)
