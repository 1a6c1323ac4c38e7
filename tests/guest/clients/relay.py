"""Reads requests as JSON lines and makes them on a socket. The tour runs it inside a sandbox."""
import errno
import json
import socket
import sys
import time


def exchange(path, request):
    """Gives the reply's bytes, or of a stream its first chunk. Waits out a rate limit."""
    while True:
        with socket.socket(socket.AF_UNIX) as unix:
            error = unix.connect_ex(path)
            if error not in (0, errno.EBUSY):
                raise OSError(error, f"cannot connect to {path}")
            if not error:
                unix.sendall(request.encode())
                reply = b""
                while not reply.endswith(b"}\n\r\n") and (more := unix.recv(65536)):
                    reply += more
                if not reply.startswith(b"HTTP/1.1 429"):
                    return reply.decode()
        time.sleep(0.1)


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(exchange(sys.argv[1], json.loads(line))), flush=True)
