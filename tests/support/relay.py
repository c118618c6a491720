"""A relay on loopback that loses the connection to a server of the tests' own."""

import select
import socket
import threading
from contextlib import contextmanager, suppress


@contextmanager
def cutting_relay(port, after_bytes):
    """Yields its own port. It takes one connection, and closes it once the server has sent that much."""

    def relay():
        with suppress(OSError), listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
            left = after_bytes
            while left > 0:
                for end in select.select([client, server], [], [])[0]:
                    if not (data := end.recv(65536)):
                        return
                    (server if end is client else client).sendall(data)
                    left -= len(data) * (end is server)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield listener.getsockname()[1]
