"""Serves a page, a Git repository and a package index, over HTTP and over TLS.

    site.py FOLDER ADDRESS HTTP_PORT TLS_PORT
"""
import http.server
import os
import ssl
import subprocess
import sys
import threading
import zipfile

os.chdir(sys.argv[1])
subprocess.run("""
    echo hello >page
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
        -subj /CN=site -addext subjectAltName=DNS:api.example.test 2>/dev/null
    git init -q source && cp page source && git -C source add page
    git -C source -c user.name=a -c user.email=a@example.test commit -qm first
    git -C source update-server-info
    mkdir -p simple/tiny""", shell=True, check=True)
with zipfile.ZipFile("simple/tiny/tiny-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
    wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")

plain, secure = (http.server.ThreadingHTTPServer((sys.argv[2], int(port)),
                                                 http.server.SimpleHTTPRequestHandler)
                 for port in sys.argv[3:])
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert", "key")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever).start()
print("serving", flush=True)
plain.serve_forever()
