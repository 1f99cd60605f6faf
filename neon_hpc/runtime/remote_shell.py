"""The program that mpiexec runs in place of ssh. It hands its command to the gang's actor, which has Ray run it.

The command is a line for a shell, and starts the daemon that starts the ranks of another node.
"""

import pickle
import socket
import sys


def main(address: str, host: str, *words: str) -> int:
    """Send a command to the Unix socket `address`, and give the exit code that comes back once it has ended."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(pickle.dumps((host, " ".join(words))))
        code = connection.recv(1)
    return code[0] if code else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
