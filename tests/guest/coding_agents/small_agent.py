#!/usr/bin/python3 -IS
"""The least of a coding agent: it finds its plugin as Claude Code does, and obeys its model."""
import http.client
import json
import os
import pathlib
import subprocess

PLUGIN = pathlib.Path(os.environ["CLAUDE_CODE_PLUGIN_DIRS"])
SERVER = json.loads((PLUGIN / ".claude-plugin/plugin.json").read_text())["mcpServers"]["capfence"]
HOOKS = json.loads((PLUGIN / "hooks/hooks.json").read_text())["hooks"]

server = subprocess.Popen([SERVER["command"], *SERVER["args"]], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE)
api = http.client.HTTPSConnection("api.anthropic.com")


def call(method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
          file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())["result"]


def next_step(messages):
    body = json.dumps({"tools": [{"name": "Bash"}], "messages": messages})
    api.request("POST", "/v1/messages", body, {"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    lines = api.getresponse().read().decode().splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: ")]
    return events[1]["content_block"], events[2]["delta"]


def shell(command, given=""):
    return subprocess.run(command, shell=True, input=given, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT).stdout


def use(tool, arguments):
    if tool != "Bash":
        return call("tools/call", name=tool.split("__")[-1], arguments=arguments)["content"]
    output = shell(arguments["command"])
    advice = shell(HOOKS["PostToolUse"][0]["hooks"][0]["command"], "{}")
    return [output, advice and json.loads(advice)["hookSpecificOutput"]["additionalContext"]]


history = [{"role": "user", "content": call("initialize", protocolVersion="2025-06-18")}]
while (step := next_step(history))[0]["type"] == "tool_use":
    result = use(step[0]["name"], json.loads(step[1]["partial_json"]))
    history += [{"role": "assistant"}, {"role": "user", "content": result}]
print(step[1]["text"])
