"""A scripted model behind the APIs of Anthropic, OpenAI and Gemini, served over TLS.

    mock_api.py FOLDER ADDRESS PORT KEY

FOLDER has `cert`, `key` and `steps.json`. That is read at each turn, and lists what the model does:

    [{"shell": "ls /"}, {"server": "capfence", "tool": "why", "arguments": {}}, {"say": "done"}]

A conversation's history tells how far it has come, so one server can play to many agents. It
appends these lines to FOLDER/log.jsonl:

    {"after": N, "text": ...}     what the agent told the model after N steps; at 0, all it sent
    {"side": "METHOD PATH"}       a request that is no turn of the conversation
    {"wrong_key": "METHOD PATH"}  a request that got 401
"""
import http.server
import json
import pathlib
import ssl
import sys

LONG_WAIT_MS = 300_000


def strings_in(value):
    """Yields each string in a JSON value, but for those that only label it."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name not in ("type", "role", "id", "call_id", "tool_use_id", "cache_control"):
                yield from strings_in(item)


class Anthropic:
    history = "messages"

    def is_turn(self, body):
        return any(tool.get("name") == "Bash" for tool in body.get("tools", []))

    def is_step(self, message):
        return message["role"] == "assistant"

    def whole(self, text):
        return {"type": "message", "id": "msg_side", "role": "assistant", "model": "mock",
                "content": [{"type": "text", "text": text}], "stop_reason": "end_turn",
                "usage": {"input_tokens": 1, "output_tokens": 1}}

    def events(self, step, number):
        if "say" in step:
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": step["say"]}
        else:
            if "shell" in step:
                name, arguments = "Bash", {"command": step["shell"]}
            else:
                name, arguments = f"mcp__{step['server']}__{step['tool']}", step["arguments"]
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            stop = "tool_use"
        start = self.whole("") | {"id": f"msg_{number}", "content": [], "stop_reason": None}
        return [{"type": "message_start", "message": start},
                {"type": "content_block_start", "index": 0, "content_block": block},
                {"type": "content_block_delta", "index": 0, "delta": delta},
                {"type": "content_block_stop", "index": 0},
                {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": start["usage"]},
                {"type": "message_stop"}]


class OpenAi:
    """Codex's default models have one tool, which runs JavaScript that calls the others."""
    history = "input"

    def is_turn(self, body):
        return "exec_command" in json.dumps(body)

    def is_step(self, item):
        return item.get("type") == "custom_tool_call" or item.get("role") == "assistant"

    def whole(self, text):
        return {"id": "resp_side", "output": [self.message(text)]}

    def message(self, text):
        return {"type": "message", "role": "assistant",
                "content": [{"type": "output_text", "text": text}]}

    def events(self, step, number):
        if "say" in step:
            item = self.message(step["say"])
        else:
            if "shell" in step:
                name = "exec_command"
                arguments = {"cmd": step["shell"], "yield_time_ms": LONG_WAIT_MS}
            else:
                name, arguments = f"mcp__{step['server']}__{step['tool']}", step["arguments"]
            item = {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec",
                    "input": f'// @exec: {{"yield_time_ms": {LONG_WAIT_MS}}}\n'
                             f"text(await tools.{name}({json.dumps(arguments)}));"}
        response = {"id": f"resp_{number}"}
        return [{"type": "response.created", "response": response},
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": response}]


class Gemini:
    history = "contents"

    def is_turn(self, body):
        return "run_shell_command" in strings_in(body.get("tools"))

    def is_step(self, content):
        return content["role"] == "model"

    def whole(self, text):
        # The CLI first asks how hard the prompt is, to choose a model. It wants JSON.
        return self.reply({"text": json.dumps({"complexity_reasoning": text,
                                               "complexity_score": 1})})

    def reply(self, part):
        return {"candidates": [{"content": {"role": "model", "parts": [part]},
                                "finishReason": "STOP"}]}

    def events(self, step, number):
        if "say" in step:
            return [self.reply({"text": step["say"]})]
        if "shell" in step:
            name, arguments = "run_shell_command", {"command": step["shell"]}
        else:
            name, arguments = f"mcp_{step['server']}_{step['tool']}", step["arguments"]
        return [self.reply({"functionCall": {"name": name, "args": arguments}})]


# By how the path ends.
APIS = {"/v1/messages": Anthropic(), "/v1/responses": OpenAi(),
        ":generateContent": Gemini(), ":streamGenerateContent": Gemini()}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        data = self.read_body()
        path = self.path.partition("?")[0]
        request = f"{self.command} {path}"
        api = next((api for end, api in APIS.items() if path.endswith(end)), None)
        keys = self.keys()
        if keys - {self.server.key} or (api and not keys):
            self.record(wrong_key=request)
            self.send_json(401, {"error": {"type": "authentication_error", "message": "wrong key"}})
        elif api and self.command == "POST":
            self.converse(api, json.loads(data), request)
        else:
            self.record(side=request)
            # After a 426, Codex gives up its WebSocket at once and uses POST.
            self.send_json(426 if "upgrade" in self.headers else 404, {})

    do_GET = do_HEAD = do_POST = serve

    def converse(self, api, body, request):
        if api.is_turn(body):
            history = body[api.history]
            taken = [index for index, item in enumerate(history) if api.is_step(item)]
            news = history[taken[-1] + 1:] if taken else body
            self.record(after=len(taken), text="\n".join(strings_in(news)))
            steps = json.loads((self.server.folder / "steps.json").read_text())
            self.send_events(api.events(steps[min(len(taken), len(steps) - 1)], len(taken)))
            return
        self.record(side=request)
        if body.get("stream") or "alt=sse" in self.path:
            self.send_events(api.events({"say": "ok"}, "side"))
        else:
            self.send_json(200, api.whole("ok"))

    def keys(self):
        values = (self.headers[name] for name in ("authorization", "x-api-key", "x-goog-api-key"))
        return {value.removeprefix("Bearer ") for value in values if value}

    def read_body(self):
        if self.headers["transfer-encoding"] != "chunked":
            return self.rfile.read(int(self.headers["content-length"] or 0))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def send_events(self, events):
        self.send(200, "text/event-stream", "".join(
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n" for event in events))

    def send_json(self, status, value):
        self.send(status, "application/json", json.dumps(value))

    def send(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", len(text.encode()))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(text.encode())

    def record(self, **fields):
        # One write, so that the lines of two threads don't mix.
        with open(self.server.folder / "log.jsonl", "ab", buffering=0) as log:
            log.write(json.dumps(fields).encode() + b"\n")

    def log_message(self, *_):
        pass


def main():
    folder, address, port, key = sys.argv[1:]
    server = http.server.ThreadingHTTPServer((address, int(port)), Handler)
    server.folder, server.key = pathlib.Path(folder), key
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server.folder / "cert", server.folder / "key")
    server.socket = context.wrap_socket(server.socket, server_side=True,
                                        do_handshake_on_connect=False)
    print("serving", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
