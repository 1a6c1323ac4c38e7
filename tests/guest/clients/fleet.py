"""A fleet for the tour: a private etcd of one member, on loopback, and a daemon for each host."""
import contextlib
import os
import pathlib
import signal
import socket
import subprocess
import tempfile
import time


def await_true(condition):
    """The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def free_urls(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                   for _ in range(count)]
        return [f"http://127.0.0.1:{server.getsockname()[1]}" for server in servers]


def stop(process):
    process.send_signal(signal.SIGCONT)
    process.terminate()
    process.wait()


class Fleet:
    def __init__(self, stack, capfenced, leases):
        self.folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        key = self.folder / "key"
        key.touch(0o600)
        key.write_bytes(os.urandom(32))
        clients, peers = free_urls(2)
        self.etcd = subprocess.Popen(
            ["etcd", f"--data-dir={self.folder}/etcd", "--logger=zap", "--log-level=error",
             f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
             f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}",
             f"--initial-cluster=default={peers}"])
        stack.callback(stop, self.etcd)
        self.daemons = {}
        for name, lease in leases.items():
            command = [capfenced, f"--pin-dir=/sys/fs/bpf/{self.folder.name}-{name}",
                       *(f"--{kind}-dir={self.folder}/{name}-{kind}"
                         for kind in ("state", "run", "log")),
                       "--max-sandboxes=64", "--max-scopes=4096", f"--etcd={clients}",
                       f"--fleet-key={key}", f"--host-name={name}", f"--fleet-lease={lease}"]
            self.daemons[name] = subprocess.Popen(command)
            # Pins that stayed would slow down every later test.
            stack.callback(subprocess.run, command + ["--unload", "--force"], check=True)
            stack.callback(stop, self.daemons[name])
        await_true(lambda: all(map(self.is_listening, leases)))

    def run_dir(self, name):
        return f"{self.folder}/{name}-run"

    def is_listening(self, name):
        assert self.daemons[name].poll() is None, f"{name} has ended"
        with socket.socket(socket.AF_UNIX) as unix:
            return unix.connect_ex(f"{self.run_dir(name)}/admin.sock") == 0


@contextlib.contextmanager
def start_fleet(capfenced, leases):
    """`leases` has each host's, by its name."""
    with contextlib.ExitStack() as stack:
        yield Fleet(stack, capfenced, leases)
