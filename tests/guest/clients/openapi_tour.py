"""Takes a daemon through every route, on both sockets, and holds each reply against its OpenAPI.

    CAPFENCE_RUN_DIR=DIR openapi_tour.py CAPFENCE OPENAPI_FILE

For the fleet's routes it starts etcd and two more daemons, and checks their audit records too.
"""
import concurrent.futures
import functools
import grp
import json
import os
import pathlib
import re
import signal
import subprocess
import sys
import tempfile

import jsonschema

from contract import Contract
from fleet import await_true, start_fleet
from relay import exchange

HERE = pathlib.Path(__file__).resolve().parent
CHECKOUT = HERE.parents[2]
RUN_DIR = os.environ["CAPFENCE_RUN_DIR"]
DOCUMENT = json.loads(pathlib.Path(sys.argv[2]).read_text())
FILES = "".join(f'[classes."fs:{verb}"]\nallow = ["/"]\n' for verb in ("read", "write", "exec"))
SECRET = {"name": "key", "hosts": ["api.test"], "value": "made up 1"}
SECRETS = "[classes.'secret:use']\nallow = ['*']\n[classes.'net:http']\nallow = ['*']\n"
WIDE = FILES + '[classes."net:raw"]\n[classes."net:connect"]\nallow = ["127.0.0.0/8"]\n'
NARROW = WIDE.replace("127.0.0.0/8", "127.0.0.1") + 'requires = ["net:raw"]\n'
NO_ID = "cap_0123456789abcdef"
HOSTS = ["north", "south"]
USER = 4321

contract = Contract(DOCUMENT)


def check_reply(route, text):
    """Gives the status and the value."""
    head, _, body = text.partition("\r\n\r\n")
    status = int(head.split()[1])
    media_type = re.search(r"Content-Type: ([^;\r]+)", head)[1]
    if "chunked" in head:
        body = body.splitlines()[1]
    assert route or status != 200, "an undocumented route answered"
    # Every route has the same errors.
    value = contract.check_reply(route or ("GET", "/v1/status"), status, media_type, body)
    assert status == 200 or value["status"] == status, value
    return status, value


class Socket:
    def __init__(self, name, send):
        self.name = name
        self.send = send
        self.served = set()

    def ask(self, method, target, body=None, key=None):
        text = "" if body is None else json.dumps(body)
        headers = f"Idempotency-Key: {key}\r\n" if key else ""
        return check_reply(contract.route_of(method, target), self.send(
            f"{method} {target} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}"
            f"Content-Length: {len(text)}\r\n\r\n{text}"))

    def ok(self, method, target, body=None, key=None):
        status, reply = self.ask(method, target, body, key)
        assert status == 200, (method, target, reply)
        route = contract.route_of(method, target)
        contract.check_request(route, body)
        self.served.add(route)
        return reply

    def refused(self, code, *request):
        status, reply = self.ask(*request)
        assert status != 200 and reply["code"] == code, (code, request, reply)
        return reply

    def check_served(self):
        tagged = {route for route, operation in contract.operations.items()
                  if self.name in operation["tags"]}
        assert self.served == tagged, (self.name, self.served ^ tagged)


admin = Socket("admin.sock", lambda request: exchange(f"{RUN_DIR}/admin.sock", request))


def some_target(route):
    some_id = "0" if route[1].startswith("/v1/requests") else NO_ID
    subjects = {"name": "nobody", "id": some_id, "epoch": "0", "key": "0"}
    return route[1].format(**subjects)


def check_against_source():
    """No reply can show that a route or a code is missing, so these come from the tables."""
    source = "".join(path.read_text() for path in (CHECKOUT / "userspace/protocol").glob("*.h"))
    declared = set(re.findall(r'\{\s*"(GET|POST|PUT|PATCH|DELETE)",\s*"(/[^"]*)"', source))
    assert declared == set(contract.operations), declared ^ set(contract.operations)
    table = (CHECKOUT / "userspace/base/error.cc").read_text()
    codes = set(re.findall(r'\{Code::k\w+, "(\w+)"', table))
    problem = DOCUMENT["components"]["schemas"]["Problem"]
    assert codes == set(contract.resolve(problem["properties"]["code"])["x-extensible-enum"])
    header = (CHECKOUT / "include/capfence/v1/error.h").read_text()
    assert codes == set(re.findall(r'string_view k\w+ = "(\w+)"', header))


def check_request_fields():
    """Given a field that it doesn't know, a route lists those that it takes."""
    for route, operation in contract.operations.items():
        if admin.name not in operation["tags"]:
            admin.refused("forbidden", route[0], some_target(route))
            continue
        fields = sorted(contract.fields_of(route))
        if route[0] == "POST":
            body = {**dict.fromkeys(fields), "unheard_of": 1}
            _, problem = admin.ask("POST", some_target(route), body)
        else:
            _, problem = admin.ask(route[0], some_target(route) + "?unheard_of=1")
        listed = ", ".join(fields[:10]) + (f" and {len(fields) - 10} more" * (len(fields) > 10))
        assert problem["detail"] == ('"unheard_of" is not a field of this request, which takes '
                                     + (listed or "none")), (route, problem)


def check_the_check():
    keys = ("GET", "/v1/keys"), 200, "application/json"
    for key in ({"key": 1, "signs": True, "more": 1}, {"key": 1}, {"key": "1", "signs": True}):
        try:
            contract.check_reply(*keys, json.dumps({"keys": [key]}))
        except jsonschema.ValidationError:
            continue
        raise AssertionError(f"{key} passed")


def tour_a_roll():
    old = admin.ok("POST", "/v1/epochs", {"text": WIDE, "apply": True})["epoch"]
    admin.ok("POST", "/v1/sandboxes", {"name": "parent", "base": False, "scratch": True}, "tour")
    admin.refused("idempotency_key_reused", "POST", "/v1/sandboxes", {}, "tour")
    admin.refused("name_taken", "POST", "/v1/sandboxes", {"name": "parent"})
    mint = {"sandbox": "parent", "class": "net:connect", "scopes": ["127.0.0.0/8"], "ttl": "1h"}
    held = admin.ok("POST", "/v1/capabilities", mint)
    admin.refused("bad_scope", "POST", "/v1/capabilities", {**mint, "scopes": ["no where"]})
    for address in ("127.0.0.1:80", "192.0.2.1:80"):
        admin.ok("POST", "/v1/sandboxes/parent/check", {"class": "net:connect", "object": address})

    admin.ok("POST", "/v1/policy/diff", {"text": NARROW})
    admin.refused("bad_policy", "POST", "/v1/epochs", {"text": "["})
    admin.refused("force_required", "POST", "/v1/epochs", {"text": NARROW})
    admin.refused("epoch_changed", "POST", "/v1/epochs", {"text": WIDE, "if_epoch": old + 1})
    admin.refused("epoch_not_later", "POST", "/v1/epochs", {"text": WIDE, "epoch": old})
    admin.ok("POST", "/v1/epochs", {"text": NARROW, "force": True})
    admin.ok("POST", "/v1/sandboxes", {"name": "child", "base": False})
    admin.ok("GET", f"/v1/epochs/{old}")
    admin.refused("stale_epoch", "POST", "/v1/tokens/verify", {"token": held["token"]})

    delegate = "POST", "/v1/tokens/delegate"
    admin.refused("malformed", *delegate, {"token": "x", "to": "child"})
    admin.refused("epoch_mismatch", *delegate, {"token": held["token"], "to": "child"})
    fresh = admin.ok("POST", "/v1/tokens/remint", {"token": held["token"], "for": "child"})
    again = {"token": fresh["token"], "to": "child"}
    admin.refused("prerequisite_missing", *delegate, again)
    admin.ok("POST", "/v1/capabilities", {"sandbox": "child", "class": "net:raw"})
    admin.refused("scope_exceeds", *delegate, {**again, "scopes": ["192.0.2.1"]})
    admin.ok("POST", "/v1/tokens/verify", {"token": admin.ok(*delegate, again)["token"]})
    for action in ("suspend", "resume", "rebind"):
        admin.ok("POST", f"/v1/actions/{action}", {"names": ["parent"]})
    admin.ok("DELETE", f"/v1/capabilities/{held['id']}")
    admin.refused("revoked", *delegate, again)
    for target in ("sandboxes", "sandboxes/child", "capabilities", f"capabilities/{held['id']}"):
        admin.ok("GET", f"/v1/{target}")
    admin.ok("POST", "/v1/sandboxes", {"name": "secluded", "base": False, "private_net": True})
    admin.ok("POST", "/v1/sandboxes/secluded/launch", {})
    admin.ok("POST", "/v1/sandboxes/secluded/vsock", {"path": "/tmp/toured", "uid": 0, "gid": 0})
    subprocess.run(["ip", "tuntap", "add", "toured", "mode", "tap"], check=True)
    admin.ok("POST", "/v1/sandboxes/secluded/tap", {
        "device": "toured", "netns": "/proc/1/ns/net", "addresses": ["192.0.2.2"],
        "mac": "52:54:00:00:00:02"})
    subprocess.run(["ip", "link", "delete", "toured"], check=True)
    made = admin.ok("POST", "/v1/containers", {"id": "box", "root": "/opt"})
    admin.ok("POST", "/v1/containers/start",
             {"container": made["container"], "pid": os.getpid(), "id": "box"})
    admin.ok("DELETE", "/v1/sandboxes/child")
    admin.ok("POST", "/v1/actions/destroy", {"group": "default"})


def tour_the_host():
    assert admin.ok("GET", "/v1/openapi.json") == DOCUMENT
    profile = '[profiles.own]\ngrants = ["net:raw"]\nscratch = true\n'
    admin.ok("POST", "/v1/epochs", {"text": WIDE + profile, "apply": True})
    for target in ("/v1/epochs", "/v1/profiles", "/metrics"):
        admin.ok("GET", target)
    signing = admin.ok("GET", "/v1/keys")["keys"][-1]["key"]
    admin.ok("POST", "/v1/keys")
    admin.ok("DELETE", f"/v1/keys/{signing}")
    after = admin.ok("GET", "/v1/status")["audit_seq"] - 2
    admin.ok("GET", f"/v1/audit?after={after}")
    admin.ok("GET", f"/v1/audit?after={after}&follow=true")
    admin.refused("not_found", "GET", "/v1/nothing")
    admin.refused("not_found", "GET", "/v1/fleet")
    admin.refused("method_not_allowed", "DELETE", "/v1/status")


def tour_secrets():
    admin.ok("POST", "/v1/epochs", {"text": WIDE + SECRETS, "apply": True})
    admin.ok("POST", "/v1/secrets", SECRET)
    admin.refused("name_taken", "POST", "/v1/secrets", SECRET)
    admin.ok("POST", "/v1/secrets/key/rotate", {"value": "made up 2"})
    admin.ok("GET", "/v1/secrets")
    admin.ok("POST", "/v1/sandboxes", {"name": "trusted", "base": False, "secrets": ["key"],
                                       "grants": ["net:http=GET https://api.test"]})
    admin.ok("GET", "/v1/environment?sandbox=trusted&files=true")
    admin.ok("POST", "/v1/sandboxes/trusted/launch", {})
    assert admin.ok("DELETE", "/v1/secrets/key")["revoked"] == 1
    admin.ok("DELETE", "/v1/sandboxes/trusted")


def tour_as_a_user():
    """The daemon goes by the ids with which a connection was made."""
    def send(request):
        os.setegid(grp.getgrnam("capfence").gr_gid)
        os.seteuid(USER)
        try:
            return exchange(f"{RUN_DIR}/agent.sock", request)
        finally:
            os.seteuid(0)
            os.setegid(0)

    subprocess.run(["groupadd", "--force", "capfence"], check=True)
    user = Socket("users", send)
    assert user.ok("GET", "/v1/status")["group"] == "default"
    assert user.ok("POST", "/v1/secrets", SECRET)["owner"] == USER
    user.ok("POST", "/v1/secrets/key/rotate", {"value": "made up 2"})
    user.ok("GET", "/v1/secrets")
    user.ok("DELETE", "/v1/secrets/key")
    user.ok("POST", "/v1/sandboxes", {"name": "own", "base": False, "scratch": True,
                                      "home": "/tmp/lasting", "nested": True})
    assert user.ok("POST", "/v1/sandboxes/own/launch", {})["owner"] == USER
    user.ok("DELETE", "/v1/sandboxes/own")
    for route, operation in contract.operations.items():
        if user.name not in operation["tags"]:
            user.refused("forbidden", route[0], some_target(route))


def tour_requests(agent):
    asked = [agent.ok("POST", "/v1/requests", {"class": "net:connect", "scopes": [address],
                                               "reason": "to tour"})["id"]
             for address in ("127.0.0.1", "127.0.0.2")]
    for socket in (agent, admin):
        socket.ok("GET", "/v1/requests")
        socket.ok("GET", f"/v1/requests/{asked[0]}")
    for request, answer in zip(asked, ("approve", "deny")):
        agent.refused("forbidden", "POST", f"/v1/requests/{request}/{answer}", {})
        admin.ok("POST", f"/v1/requests/{request}/{answer}", {"reason": "so be it"})
    program = {"read_only": [sys.argv[1]]}
    admin.ok("POST", "/v1/sandboxes/toured/grant",
             {"grants": ["net:connect=127.0.0.0/8"], **program})
    agent.ok("POST", "/v1/sandboxes", {"name": "asker", **program})
    agent.ok("POST", "/v1/sandboxes/asker/grant", {"grants": ["net:connect=127.0.0.3"]})
    for answer in ("deny", "approve"):
        ask = [sys.argv[1], "ask", "--json", "--reason", answer, "net:raw"]
        reply = subprocess.check_output([sys.argv[1], "exec", "toured/asker", "--", *ask])
        request = json.loads(reply)["id"]
        agent.ok("POST", f"/v1/requests/{request}/{answer}", {})


def tour_as_an_agent(agent, held):
    for target in ("status", "openapi.json", "sandboxes", "capabilities", f"capabilities/{held}",
                   "secrets", "environment", "profiles"):
        agent.ok("GET", f"/v1/{target}")
    first, second = (agent.ok("POST", "/v1/sandboxes", {"name": name, "base": False})["name"]
                     for name in ("first", "second"))
    child = agent.ok("POST", "/v1/tokens/delegate", {"token": held, "to": first})
    token = agent.ok("GET", f"/v1/capabilities/{held}")["token"]
    agent.ok("POST", "/v1/tokens/remint", {"token": token, "for": first})
    agent.ok("POST", "/v1/tokens/verify", {"token": token})
    agent.ok("DELETE", f"/v1/capabilities/{child['id']}")
    target = "/v1/sandboxes/" + first.replace("/", "%2F")
    agent.ok("GET", target)
    agent.ok("POST", target + "/launch", {})
    agent.ok("DELETE", target)
    agent.ok("POST", "/v1/actions/destroy", {"names": [second]})
    agent.ok("GET", "/v1/denials")
    tour_requests(agent)
    for route, operation in contract.operations.items():
        if agent.name not in operation["tags"]:
            agent.refused("forbidden", route[0], some_target(route))
    agent.check_served()


def tour_the_rate_limit(agent):
    """Asks on one connection, which the daemon closes at its first refusal."""
    request = "GET /v1/status HTTP/1.1\r\nHost: localhost\r\n"
    hurried = f"{request}\r\n" * 1000 + f"{request}Connection: close\r\n\r\n"
    while not (refusal := "".join(agent.send(hurried).partition("HTTP/1.1 429")[1:])):
        pass
    assert check_reply(("GET", "/v1/status"), refusal)[1]["code"] == "rate_limited"


def tour_a_running_sandbox():
    admin.ok("POST", "/v1/epochs", {"text": WIDE, "apply": True})
    admin.ok("POST", "/v1/sandboxes", {"name": "toured", "read_only": [str(HERE)]})
    held = admin.ok("POST", "/v1/capabilities", {"sandbox": "toured", "class": "net:raw"})["id"]
    inside = [sys.argv[1], "exec", "toured", "--"]
    denied = subprocess.run(inside + ["cat", CHECKOUT / "README.md"], capture_output=True)
    assert denied.returncode == 1, denied
    command = inside + [sys.executable, "-IS", HERE / "relay.py", f"{RUN_DIR}/agent.sock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as relay:
        def send(request):
            print(json.dumps(request), file=relay.stdin, flush=True)
            return json.loads(relay.stdout.readline())

        agent = Socket("agent.sock", send)
        tour_as_an_agent(agent, held)
        tour_the_rate_limit(agent)
        fewer_calls = {"text": WIDE + '[syscalls]\ndeny = ["sysinfo"]\n', "apply": True}
        admin.refused("filter_outdated", "POST", "/v1/epochs", fewer_calls)
        admin.ok("GET", "/v1/denials?sandbox=toured")


def tour_what_pauses():
    """A process that could store through a mapping is paused by each way to take that away."""
    def publish_and_rebind(_):
        admin.ok("POST", "/v1/epochs", {"text": no_writing, "force": True})
        return admin.ok("POST", "/v1/actions/rebind", {"names": ["mapper"]})

    def remove_a_prerequisite(_):
        needy = WIDE.replace('"fs:write"]\n', '"fs:write"]\nrequires = ["secret:use"]\n')
        admin.ok("POST", "/v1/epochs", {"text": WIDE + SECRETS, "apply": True})
        admin.ok("POST", "/v1/secrets", SECRET)
        admin.ok("POST", "/v1/capabilities", {**mint, "class": "secret:use", "scopes": ["key"]})
        admin.ok("POST", "/v1/epochs", {"text": needy + SECRETS, "apply": True})
        return admin.ok("DELETE", "/v1/secrets/key")

    tree = pathlib.Path(tempfile.mkdtemp())
    (tree / "file").write_text("text")
    no_writing = WIDE.replace('"fs:write"]\n', f'"fs:write"]\ndeny = ["{tree}"]\n')
    mint = {"sandbox": "mapper", "class": "fs:write", "scopes": [str(tree)]}
    mapper = (f"import mmap; file = open('{tree}/file', 'r+b'); held = mmap.mmap(file.fileno(), 0)"
              "; print(flush=True); input()")
    for take_away in (
            lambda held: admin.ok("DELETE", f"/v1/capabilities/{held}"),
            lambda _: admin.ok("POST", "/v1/actions/suspend", {"names": ["mapper"]}),
            lambda _: admin.ok("POST", "/v1/epochs", {"text": no_writing, "apply": True}),
            publish_and_rebind, remove_a_prerequisite):
        admin.ok("POST", "/v1/sandboxes", {"name": "mapper", "read_only": [str(tree)]})
        held = admin.ok("POST", "/v1/capabilities", mint)["id"]
        command = [sys.argv[1], "exec", "mapper", "--", sys.executable, "-IS", "-c", mapper]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as task:
            assert task.stdout.readline() == b"\n"
            paused = take_away(held).get("paused")
            admin.ok("DELETE", "/v1/sandboxes/mapper")
        assert [process["sandbox"] for process in paused] == ["mapper"], paused
        admin.ok("POST", "/v1/epochs", {"text": WIDE, "apply": True})

    (tree / ".git").mkdir()
    admin.ok("POST", "/v1/sandboxes", {"name": "coder", "read_write": [str(tree)]})
    assert admin.ok("POST", "/v1/sandboxes/coder/launch", {})["read_only_git_config"]


def tour_two_hosts(north, south):
    """Gives a capability of north's that south has part of, and one that it has from south."""
    assert north.ok("POST", "/v1/epochs", {"text": WIDE, "apply": True})["hosts"] == HOSTS
    for host in (north, south):
        host.ok("POST", "/v1/sandboxes", {"name": "agent"})
    mint = {"sandbox": "agent", "class": "net:connect"}
    first, second, third = (
        host.ok("POST", "/v1/capabilities", {**mint, "scopes": [f"127.0.0.{last}"]})["id"]
        for last, host in enumerate((north, north, south), 1))
    delegate = "POST", "/v1/tokens/delegate"
    for own in (first, second):
        assert north.ok(*delegate, {"token": own, "to": "south:agent"})["host"] == "south"
    north.ok("POST", "/v1/tokens/remint", {"token": first, "for": "south:agent"})
    assert north.refused("not_found", *delegate, {"token": first, "to": "south:nobody"})["host"]
    assert north.ok("DELETE", f"/v1/capabilities/{first}")["hosts"] == ["south"]
    received = south.ok(*delegate, {"token": third, "to": "north:agent"})
    assert received["origin"] == "south"

    north.ok("POST", "/v1/epochs", {"text": WIDE})
    north.ok("POST", "/v1/sandboxes", {"name": "brief", "base": False})
    raw = north.ok("POST", "/v1/capabilities", {"sandbox": "brief", "class": "net:raw"})["id"]
    north.ok(*delegate, {"token": raw, "to": "south:agent", "remint": True})
    assert north.ok("DELETE", "/v1/sandboxes/brief")["hosts"] == ["south"]
    north.refused("forbidden", "DELETE", "/v1/fleet/hosts/south")
    return second, received["id"]


def tour_a_partition(fleet, north, given, received):
    """south falls silent, and then etcd does, before north has seen south's lease lapse."""
    revoke = "DELETE", f"/v1/capabilities/{given}"
    fleet.daemons["south"].send_signal(signal.SIGSTOP)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(north.refused, "unconfirmed", *revoke)
        await_true(lambda: north.ok("GET", "/v1/fleet")["waiting_for"] == ["south"])
        fleet.etcd.send_signal(signal.SIGSTOP)
        await_true(lambda: north.ok("GET", "/v1/fleet")["lease"] == "lapsed")
        assert north.ok("GET", f"/v1/capabilities/{received}")["state"] == "lease_lapsed"
        assert north.refused("lease_lapsed", "POST", "/v1/sandboxes", {})["status"] == 503
        connect = ["bash", "-c", ": </dev/tcp/127.0.0.3/9"]
        subprocess.run([sys.argv[1], "exec", "agent", "--", *connect], capture_output=True,
                       env={**os.environ, "CAPFENCE_RUN_DIR": fleet.run_dir("north")})
        assert (waiting.result()["status"], waiting.result()["hosts"]) == (504, ["south"])
    fleet.etcd.send_signal(signal.SIGCONT)
    await_true(lambda: north.ok("GET", "/v1/fleet")["lease"] == "held")
    assert north.ok(*revoke)["lapsed"] == ["south"]
    north.refused("host_unreachable", "POST", "/v1/tokens/remint",
                  {"token": received, "for": "south:agent"})
    north.ok("DELETE", "/v1/fleet/hosts/south")


def check_fleet_records(records):
    """AuditSchema's test leaves the fleet's events to this."""
    schema = json.loads((CHECKOUT / "docs/audit.schema.json").read_text())
    for record in {(record["event"], *record): record for record in records}.values():
        jsonschema.Draft202012Validator(schema).validate(record)
    assert {"bind", "export", "fleet"} <= {record["event"] for record in records}
    assert {"host", "to", "origin", "imports"} <= {field for record in records for field in record}
    assert any(record.get("reason") == "lease_lapsed" for record in records)


def tour_a_fleet():
    capfenced = pathlib.Path(sys.argv[1]).with_name("capfenced")
    with start_fleet(capfenced, {"north": "4s", "south": "12s"}) as fleet:
        north, south = (
            Socket("admin.sock", functools.partial(exchange, f"{fleet.run_dir(name)}/admin.sock"))
            for name in HOSTS)
        for host in (north, south):
            await_true(lambda: host.ok("GET", "/v1/fleet")["lease"] == "held")
        given, received = tour_two_hosts(north, south)
        records = south.ok("GET", "/v1/audit")["records"]
        tour_a_partition(fleet, north, given, received)
        check_fleet_records(records + north.ok("GET", "/v1/audit")["records"])
    admin.served |= {route for route in north.served if route[1].startswith("/v1/fleet")}


check_against_source()
check_request_fields()
check_the_check()
tour_a_roll()
tour_a_running_sandbox()
tour_what_pauses()
tour_the_host()
tour_secrets()
tour_as_a_user()
tour_a_fleet()
admin.check_served()
assert not contract.unseen, f"documented, but in no reply: {sorted(contract.unseen)}"
