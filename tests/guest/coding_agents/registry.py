"""Serves one small package each to pip, npm, Cargo and Go, and Debian's Maven repository.

    registry.py FOLDER ADDRESS

FOLDER has `cert` and `key`. Each package is called greet, and gives the word "hello".
"""
import hashlib
import http.server
import io
import json
import ssl
import sys
import tarfile
import zipfile


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def tarred(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


WHEEL = "files.pythonhosted.org/greet-1.0-py3-none-any.whl"
TARBALL = "registry.npmjs.org/greet/-/greet-1.0.0.tgz"
CRATE = tarred({"greet-1.0.0/Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\n',
                "greet-1.0.0/src/lib.rs": 'pub const WORD: &str = "hello";'})
MODULE = "proxy.golang.org/example.test/greet/@v/v1.0.0"
PACKAGE = {"name": "greet", "version": "1.0.0"}
FILES = {
    "pypi.org/simple/greet/": f'<!DOCTYPE html><a href="https://{WHEEL}">greet</a>',
    WHEEL: zipped({
        "greet.py": "WORD = 'hello'",
        "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        "greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greet-1.0.dist-info/RECORD": ""}),
    "registry.npmjs.org/greet": json.dumps({
        "name": "greet", "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": PACKAGE | {"dist": {"tarball": f"https://{TARBALL}"}}}}),
    TARBALL: tarred({"package/package.json": json.dumps(PACKAGE),
                     "package/index.js": "exports.word = 'hello'"}),
    "index.crates.io/config.json": json.dumps({"dl": "https://static.crates.io/crates"}),
    "index.crates.io/gr/ee/greet": json.dumps({
        "name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False,
        "cksum": hashlib.sha256(CRATE).hexdigest()}),
    "static.crates.io/crates/greet/1.0.0/download": CRATE,
    f"{MODULE}.info": '{"Version": "v1.0.0"}',
    f"{MODULE}.mod": "module example.test/greet\n",
    f"{MODULE}.zip": zipped({
        "example.test/greet@v1.0.0/greet.go": 'package greet\nconst Word = "hello"\n'}),
}


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        content = FILES.get(self.headers["host"] + self.path)
        if content is None:
            self.path = self.path.removeprefix("/maven2")
            return super().do_GET()
        data = content if isinstance(content, bytes) else content.encode()
        self.send_response(200)
        self.send_header("content-type", "text/html" if "simple" in self.path else "*/*")
        self.send_header("content-length", len(data))
        self.end_headers()
        self.wfile.write(data)


folder, address = sys.argv[1:]
server = http.server.ThreadingHTTPServer(
    (address, 443), lambda *request: Handler(*request, directory="/usr/share/maven-repo"))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(f"{folder}/cert", f"{folder}/key")
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
print("serving", flush=True)
server.serve_forever()
