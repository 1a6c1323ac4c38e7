"""A model's API, for the demo. It wants the key in FOLDER/key.txt, and says which key it got.

    api.py FOLDER ADDRESS
"""
import http.server
import itertools
import ssl
import sys
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])


class Api(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def send_chunk(self, text: str) -> None:
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def do_GET(self) -> None:
        key = self.headers.get("x-api-key")
        is_right = key == (FOLDER / "key.txt").read_text().strip()
        self.send_response(200 if is_right else 401)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if is_right and self.path == "/stream":
            for count in itertools.count(1):
                self.send_chunk(f"word {count}\n")
                time.sleep(1)
        self.send_chunk(f"{'accepted' if is_right else 'refused'} the key {key}\n")
        self.send_chunk("")


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(FOLDER / "api.crt", FOLDER / "api.key")
server = http.server.ThreadingHTTPServer((sys.argv[2], 443), Api)
server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", flush=True)
server.serve_forever()
