"""Speaks the CRI to containerd, as a kubelet would. Prints what the call answers.

    cri.py SOCKET pod NAMESPACE [ANNOTATION=VALUE]...
    cri.py SOCKET start POD NAME VOLUME SCRIPT
    cri.py SOCKET exec CONTAINER SCRIPT
    cri.py SOCKET stop CONTAINER
    cri.py SOCKET remove POD

The numbers are those of the fields in the CRI's api.proto, version v1.
"""
import pathlib
import sys
import uuid

import grpc
import yaml

IMAGE = "localhost/busybox:latest"
RUNTIME_CLASS = pathlib.Path(__file__).parents[3] / "packaging/kubernetes/runtime-class.yaml"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def message(*fields):
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            value = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(value)) + value
    return encoded


def fields_of(encoded):
    stream = iter(encoded)

    def read(first):
        return first if first < 128 else first - 128 + 128 * read(next(stream))

    fields = {}
    for first in stream:
        key, value = read(first), read(next(stream))
        fields[key >> 3] = bytes(next(stream) for _ in range(value)).decode() if key & 7 else value
    return fields


def call(method, *fields):
    with grpc.insecure_channel("unix:" + sys.argv[1]) as channel:
        try:
            send = channel.unary_unary("/runtime.v1.RuntimeService/" + method)
            return fields_of(send(message(*fields)))
        except grpc.RpcError as error:
            sys.exit(error.details())


def saved_config(pod):
    return pathlib.Path("/run/cri", pod + ".config")


def shell(number, script):
    return [(number, word) for word in ("sh", "-c", script)]


def run_pod(namespace, *annotations):
    config = message(
        (1, message((1, "agent"), (2, str(uuid.uuid4())), (3, namespace))), (2, "agent"),
        (4, message((1, "10.96.0.10"))),
        *[(7, message(*zip((1, 2), one.split("=", 1)))) for one in annotations])
    handler = yaml.safe_load(RUNTIME_CLASS.read_text())["handler"]
    pod = call("RunPodSandbox", (1, config), (2, handler))[1]
    saved_config(pod).write_bytes(config)
    print(pod, end="")


def start(pod, name, volume, script):
    own_pids, default_seccomp = (3, message((2, 1))), (15, b"")
    config = message(
        (1, message((1, name))), (2, message((1, IMAGE))), *shell(3, script),
        (7, message((1, "/work"), (2, volume))),
        (15, message((2, message(own_pids, default_seccomp)))))
    container = call("CreateContainer", (1, pod), (2, config),
                     (3, saved_config(pod).read_bytes()))[1]
    call("StartContainer", (1, container))
    print(container, end="")


def execute(container, script):
    reply = call("ExecSync", (1, container), *shell(2, script))
    print(reply.get(1, "") + reply.get(2, ""), end="")


def stop(container):
    call("StopContainer", (1, container))
    call("RemoveContainer", (1, container))


def remove(pod):
    call("StopPodSandbox", (1, pod))
    call("RemovePodSandbox", (1, pod))


COMMANDS = {"pod": run_pod, "start": start, "exec": execute, "stop": stop, "remove": remove}
COMMANDS[sys.argv[2]](*sys.argv[3:])
