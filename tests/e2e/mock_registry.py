"""Small HTTP servers on loopback, for what a real registry does only when something is wrong."""

import http.server
import json
import select
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from urllib.parse import urlsplit


@dataclass
class Request:
    path: str
    headers: Message
    body: bytes

    @property
    def authorization(self):
        return self.headers["Authorization"]


@dataclass
class Reply:
    """A `body` that is not bytes is sent as JSON. Status 0 closes the connection unanswered."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)  # with None for Content-Length, that is left out
    stop_at: int | None = None  # the connection is closed after so many bytes of the body,
    hold: threading.Event | None = None  # or instead it pauses there until this is set


def redirect(url):
    return Reply(307, headers={"Location": url})


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):  # a client that gives up just leaves
            super().handle()

    def _request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.path, self.headers, body)
        self.server.requests.append(request)
        return request

    def do_GET(self):
        reply = self.server.answer(self._request())
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        headers = {"Content-Length": len(body)} | reply.headers
        is_cut = reply.stop_at is not None and not reply.hold
        self.close_connection = is_cut or not reply.status or headers["Content-Length"] is None
        if not reply.status:
            return
        self.send_response(reply.status)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: reply.stop_at])
        if reply.hold and reply.hold.wait(180):
            self.wfile.write(body[reply.stop_at :])

    def do_POST(self):
        self.do_GET()

    def do_CONNECT(self):
        """As a proxy, it leads to `tunnel_port` on loopback, whichever host was asked for."""
        self._request()
        self.close_connection = True
        self.send_response(200 if self.server.tunnel_port else 407)
        self.end_headers()
        if not self.server.tunnel_port:
            return
        with socket.create_connection(("127.0.0.1", self.server.tunnel_port)) as far:
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class Server(http.server.ThreadingHTTPServer):
    """Runs from its creation until close(). With a certificate it speaks TLS."""

    request_queue_size = 64
    tunnel_port = None

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.certificate, self.requests = certificate, []
        self.port = self.server_address[1]
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http{'s' * bool(certificate)}://{self.address}"
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate, certificate.with_name("key.pem"))
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, request, client_address):
        if not self.certificate:
            super().finish_request(request, client_address)
            return
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as wrapped:
            super().finish_request(wrapped, client_address)

    def close(self):
        self.shutdown()
        self.server_close()


class MockRegistry(Server):
    """Serves an images.Image under every name and tag.

    `fault` gets each request with the right reply, and may return another reply.
    """

    def __init__(self, image, fault=None, certificate=None):
        self.image, self.fault = image, fault
        super().__init__(certificate)
        self.reference = f"{self.address}/team/app:1"

    def answer(self, request):
        name = urlsplit(request.path).path.rpartition("/")[2]
        digest = name if name.startswith("sha256:") else self.image.digest
        path = self.image.blob(digest)
        reply = Reply(404)
        if path.exists():
            reply = Reply(200, path.read_bytes(), {"Docker-Content-Digest": digest})
        if wanted := request.headers["Range"]:
            start, size = int(wanted.removeprefix("bytes=").rstrip("-")), len(reply.body)
            part = {"Content-Range": f"bytes {start}-{size - 1}/{size}"}
            reply = Reply(206, reply.body[start:], part)
        return (self.fault and self.fault(request, reply)) or reply

    def asked_for(self, text):
        return [request for request in self.requests if text in request.path]
