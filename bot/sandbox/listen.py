"""Runs inside bubblewrap before a command that has network access: `listen.py FD PORT...`.

Listens on each port of the sandbox's loopback interface, and sends the sockets over FD to Proofbot,
which serves them from the host. No relay process stays in the sandbox, and the command never
inherits FD.
"""

import socket
import sys


def main(socket_fd: int, *ports: int) -> None:
    with socket.socket(fileno=socket_fd) as host_socket:
        for port in ports:
            with socket.create_server(("127.0.0.1", port), backlog=512) as listener:
                socket.send_fds(host_socket, [b"."], [listener.fileno()])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
