#!/usr/bin/env python3
"""Passes a capability to a sandbox, and re-mints the token if that sandbox is of another epoch.

    delegate.py RECEIVER <token.txt
"""
import http.client
import json
import os
import socket
import sys
from typing import Any

SOCKET = os.path.join(os.environ.get("CAPFENCE_RUN_DIR") or "/run/capfence", "admin.sock")


class Refusal(Exception):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(f"{problem['code']}: {problem['detail']}")
        self.problem = problem


def post(path: str, fields: dict[str, Any]) -> dict[str, Any]:
    with socket.socket(socket.AF_UNIX) as unix:
        unix.connect(SOCKET)
        connection = http.client.HTTPConnection("localhost")
        connection.sock = unix
        connection.request("POST", path, json.dumps(fields), {"Content-Type": "application/json"})
        response = connection.getresponse()
        reply: dict[str, Any] = json.load(response)
    if response.status != 200:
        raise Refusal(reply)
    return reply


def hand_over(token: str, receiver: str, tries_left: int = 2) -> dict[str, Any]:
    """Another roll can come between the re-mint and the next try, so it may take several."""
    try:
        return post("/v1/tokens/delegate", {"token": token, "to": receiver})
    except Refusal as refusal:
        problem = refusal.problem
        if problem["code"] != "epoch_mismatch" or tries_left == 0:
            raise
    print(f"re-minting from epoch {problem['token_epoch']} to {problem['receiver_epoch']}")
    fresh = post("/v1/tokens/remint", {"token": token, "for": receiver})
    return hand_over(fresh["token"], receiver, tries_left - 1)


def main() -> int:
    if len(sys.argv) != 2:
        print("usage: delegate.py RECEIVER <token.txt", file=sys.stderr)
        return 2
    try:
        child = hand_over(sys.stdin.readline().strip(), sys.argv[1])
    except (Refusal, OSError) as failure:
        print(failure, file=sys.stderr)
        return 1
    # The receiver's epoch may allow less than was granted.
    print(child["id"], "can use:", *child["usable"])
    return 0


if __name__ == "__main__":
    sys.exit(main())
