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

_KEY = {"kmsKeyName": "projects/p/locations/l/keyRings/r/cryptoKeys/k/cryptoKeyVersions/1"}


class Proxy(http.server.ThreadingHTTPServer):
    """Forwards to one local port.

    Attributes:
      fault: Given a request, returns None, an HTTP status, that and a body, or `drop` (before
        the server sees it), `lose` (the answer) or `cut` (the answer in half). It may also block.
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
    """Adds what GCS has and its emulator lacks: create-only writes, pages and generations.

    Attributes:
      encrypts: Whether objects lie under a customer-managed key.
      cache: If a dict, downloads are answered from it, as those of public objects may be.
    """

    encrypts = False
    cache = None

    def answer(self, request):
        path, _, text = request.target.partition("?")
        query = dict(urllib.parse.parse_qsl(text))
        if query.get("alt") == "media":
            return self._download(request, path, query)
        if "no-store" in str(request.body[:1000]) and self.cache is not None:
            self.cache[json.loads(re.search(rb'"name": ?(".*?")[,}]', request.body)[1])] = None
        if query.get("ifGenerationMatch") == "0" and "upload_id" not in query:
            name = json.loads(re.search(rb'"name": ?(".*?")[,}]', request.body)[1])
            target = f"{path.removeprefix('/upload')}/{urllib.parse.quote(name, safe='')}"
            if super().answer(Request("GET", target, {}, b""))[0] == 200:
                return 412, {}, b""
        status, headers, body = super().answer(request)
        if request.method == "GET" and path.endswith("/o") and status == 200:
            listing = json.loads(body)
            for item in listing["items"] if self.encrypts else ():
                del item["md5Hash"], item["crc32c"]
                item.update(_KEY if "kmsKeyName" in query["fields"] else {})
            body = json.dumps(_page(listing, query)).encode()
        elif request.method == "GET" and status == 200 and self.encrypts:
            body = json.dumps(json.loads(body) | _KEY).encode()
        return status, headers, body

    def _download(self, request, path, query):
        key = (request.target, request.headers.get("Range"))
        if self.cache and key in self.cache:
            return self.cache[key]
        if "generation" in query:
            status, _, body = super().answer(
                Request("GET", path.removeprefix("/download"), {}, b"")
            )
            if status != 200 or json.loads(body)["generation"] != query["generation"]:
                return 404, {}, b""
        answer = super().answer(request)
        name = urllib.parse.unquote(path.rpartition("/")[2])
        if self.cache is not None and answer[0] == 200 and name not in self.cache:
            self.cache[key] = answer
        return answer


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
        if isinstance(fault, tuple):
            return self._send(fault[0], {}, fault[1])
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
