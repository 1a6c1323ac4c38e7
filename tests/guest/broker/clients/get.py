"""Asks the API at a URL with each of Python's usual clients, and the key in $KEY."""
import asyncio
import os
import ssl
import sys

import grpc
import httpx
import requests
import websockets

url = sys.argv[1]
host = url.removeprefix("https://")
headers = {"authorization": "Bearer " + os.environ["KEY"]}
print(requests.post(url, headers=headers, data=b"ab").text, end="")

# As Python 3.13 has it by default.
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(httpx.get(url, headers=headers).text, end="")
print(httpx.Client(http2=True, verify=strict).get(url, headers=headers).text, end="")


async def chat():
    async with websockets.connect("wss://" + host, extra_headers=headers, open_timeout=None,
                                  close_timeout=60, ping_interval=None) as socket:
        await socket.send("hello")
        message = await socket.recv()
    print("ws", socket.close_code, message)

asyncio.run(chat())

channel = grpc.secure_channel(host, grpc.ssl_channel_credentials())
for message in channel.stream_stream("/Echo/Key")(iter([b"hello"]), metadata=tuple(headers.items()),
                                                  wait_for_ready=True):
    print("grpc", message.decode())
    break
