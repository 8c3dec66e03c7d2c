"""A loopback proxy in front of a bucket server, which logs requests and injects faults."""

import collections
import contextlib
import http.client
import http.server
import json
import re
import socket
import threading
import urllib.parse

Request = collections.namedtuple("Request", "method target headers body")
Logged = collections.namedtuple("Logged", "method target sent received")


class Proxy(http.server.ThreadingHTTPServer):
    """Forwards to one local port.

    Attributes:
      fault: Given a request, returns None, an HTTP status, or `drop` (before the server sees
        it), `lose` (the answer) or `cut` (the answer in half). It may also block.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = port
        self.log = []
        self.fault = None
        # moto's server is not safe for requests at once, and the GCS emulator takes only one.
        self.turn = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @contextlib.contextmanager
    def faulty(self, fault):
        self.fault = fault
        try:
            yield
        finally:
            self.fault = None

    def answer(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self.upstream, timeout=60)
        with contextlib.closing(connection):
            connection.request(request.method, request.target, request.body, request.headers)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()

    def handle_error(self, request, client_address):
        """A client that was killed is no error here."""


class GcsProxy(Proxy):
    """Adds two things that GCS has and its emulator lacks: create-only writes, and pages."""

    def answer(self, request):
        path, _, text = request.target.partition("?")
        query = dict(urllib.parse.parse_qsl(text))
        if query.get("ifGenerationMatch") == "0" and "upload_id" not in query:
            name = json.loads(re.search(rb'"name": ?(".*?")[,}]', request.body)[1])
            target = f"{path.removeprefix('/upload')}/{urllib.parse.quote(name, safe='')}"
            if super().answer(Request("GET", target, {}, b""))[0] == 200:
                return 412, {}, b""
        status, headers, body = super().answer(request)
        if request.method == "GET" and path.endswith("/o") and status == 200:
            body = json.dumps(_page(json.loads(body), query)).encode()
        return status, headers, body


def _page(listing, query):
    entries = {item["name"]: item for item in listing["items"]}
    entries |= dict.fromkeys(listing["prefixes"])
    names = sorted(name for name in entries if name > query.get("pageToken", ""))
    shown = names[: min(int(query.get("maxResults", 1000)), 1000)]
    page = {
        "items": [entries[name] for name in shown if entries[name]],
        "prefixes": [name for name in shown if not entries[name]],
        "nextPageToken": shown[-1] if len(shown) < len(names) else None,
    }
    return {key: value for key, value in page.items() if value}


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _forward(self):
        length = int(self.headers.get("Content-Length", 0))
        headers = {k: v for k, v in self.headers.items() if k.lower() != "expect"}
        request = Request(self.command, self.path, headers, self.rfile.read(length))
        fault = self.server.fault and self.server.fault(request)
        if fault == "drop" or len(request.body) < length:
            return self._hang_up()
        if isinstance(fault, int):
            return self._send(fault, {}, b"")
        with self.server.turn:
            status, headers, body = self.server.answer(request)
        target = urllib.parse.unquote(self.path)
        self.server.log.append(Logged(self.command, target, length, len(body)))
        if fault != "lose":
            self._send(status, headers, body, cut=fault == "cut")
        return self._hang_up() if fault else None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _forward

    def _send(self, status, headers, body, *, cut=False):
        self.send_response_only(status)
        headers = {name.lower(): (name, value) for name, value in headers.items()}
        if self.command != "HEAD":
            headers["content-length"] = ("Content-Length", str(len(body)))
        for key, header in headers.items():
            if key not in ("connection", "keep-alive", "transfer-encoding"):
                self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    def _hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)
