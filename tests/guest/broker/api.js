// A model's API, a Git host and a database, as far as their clients can tell.
//
//     api.js FOLDER ADDRESS PORT KEY
//
// It serves TLS on PORT, and without TLS, HTTP on the next port, SSH on the next and Postgres on the
// next. Over TLS it wants KEY, and echoes what it was given.
const crypto = require("crypto");
const fs = require("fs");
const net = require("net");
const zlib = require("zlib");

const [folder, address, firstPort, key] = process.argv.slice(2);

function keyIn(headers) {
  const [scheme, token] = (headers.authorization ?? "").split(" ");
  return scheme === "Basic" ? Buffer.from(token, "base64").toString().split(":")[1] : token;
}

function serve(request, reply) {
  if (keyIn(request.headers) !== key) {
    reply.writeHead(401, { "www-authenticate": "Basic realm=api" }).end("no key\n");
  } else if (request.url.startsWith("/repo/")) {
    fs.readFile(folder + request.url.split("?")[0], (error, bytes) => reply.writeHead(error ? 404 : 200).end(bytes));
  } else if (request.url === "/stream") {
    const timer = setInterval(() => reply.write("data: word\n\n"), 50);
    reply.on("close", () => clearInterval(timer));
  } else if (request.url === "/redirect") {
    reply.writeHead(302, { location: `https://example.test:${firstPort}/` }).end();
  } else if (request.url === "/Echo/Key") {
    const prefix = Buffer.from([0, 0, 0, 0, key.length]);
    reply.setHeader("content-type", "application/grpc");
    reply.addTrailers({ "grpc-status": "0" });
    request.on("data", () => reply.write(Buffer.concat([prefix, Buffer.from(key)]))).on("end", () => reply.end());
  } else {
    let bytes = 0;
    request.on("data", (part) => (bytes += part.length)).on("end", () => {
      reply.setHeader("content-encoding", "gzip");
      reply.end(zlib.gzipSync(`${request.httpVersion} ${bytes} ${key}\n`));
    });
  }
}

function serveWebSocket(request, socket) {
  const accept = crypto.createHash("sha1")
    .update(request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest("base64");
  socket.write(`HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  const text = keyIn(request.headers) === key ? key : "no key";
  // The client sends one message, and then its close frame, which is answered with 1000.
  socket.once("data", () => {
    socket.write(Buffer.concat([Buffer.from([0x81, text.length]), Buffer.from(text)]));
    socket.once("data", () => socket.end(Buffer.from([0x88, 2, 0x03, 0xe8])));
  });
}

function servePostgres(socket) {
  const refusal = "SFATAL\0Mhello\0\0";
  socket.on("data", (bytes) => bytes.length === 8 ? socket.write("N")
    : socket.end(`E\0\0\0${String.fromCharCode(4 + refusal.length)}${refusal}`));
}

const certificate = { key: fs.readFileSync(`${folder}/key`), cert: fs.readFileSync(`${folder}/cert`) };
const servers = [
  require("http2").createSecureServer({ ...certificate, allowHTTP1: true }, serve).on("upgrade", serveWebSocket),
  require("http").createServer((request, reply) => reply.end("hello\n")),
  net.createServer((socket) => socket.end("SSH-2.0-hello\r\n")),
  net.createServer(servePostgres),
];
// A client that capfence cuts off resets its connection.
process.on("uncaughtException", (error) => console.error(error));
Promise.all(servers.map((server, i) => new Promise((done) => server.listen(+firstPort + i, address, done))))
  .then(() => console.log("serving"));
