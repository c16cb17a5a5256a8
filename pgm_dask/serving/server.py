"""The HTTP side, on Tornado, which Dask already brings. It has three fixed routes and serves no file."""

import asyncio
import ipaddress
import json
import logging
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.ioloop import PeriodicCallback
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler, stream_request_body

from pgm_dask.core.errors import PgmError, SettingsError
from pgm_dask.serving.answers import Answers
from pgm_dask.serving.model_watcher import ModelWatcher
from pgm_dask.serving.requests import MOST_BYTES, Request

MOST_WAITING = 64  # requests; more are told to come back
_LOOK_EVERY = 2000  # milliseconds
_PATIENCE = 30  # seconds, for a client to finish sending

_QUESTIONS: dict[str, Callable[[Answers, Request], dict[str, Any]]] = {
    "/query": Answers.query,
    "/distributions": Answers.distributions,
}


@dataclass
class Site:
    watcher: ModelWatcher
    names: set[str]  # of this server
    is_private: bool  # bound to loopback
    waiting: int = 0

    def is_called(self, host: str) -> bool:
        """Another site can point a name of its own at this address, and so read the answers. It cannot use a number."""
        try:
            return ipaddress.ip_address(host.strip("[]")).is_loopback or not self.is_private
        except ValueError:
            return host in self.names


@stream_request_body  # so that a body past the limit is dropped as it comes, and its sender still hears why
class Handler(RequestHandler):
    def initialize(self, site: Site) -> None:
        self._site, self._body = site, b""

    def set_default_headers(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("X-Frame-Options", "DENY")

    def data_received(self, chunk: bytes) -> None:
        self._body = (self._body + chunk)[: MOST_BYTES + 1]

    async def get(self) -> None:
        if self._admits("GET"):
            await self._reply(lambda answers: answers.page, "text/html; charset=utf-8")

    async def post(self) -> None:
        if self._admits("POST"):
            ask = _QUESTIONS[self.request.path]
            await self._reply(lambda answers: _json(ask(answers, Request.read(self._body))), "application/json")

    def write_error(self, status_code: int, **_: Any) -> None:
        self._refuse(status_code, f"{self._reason}.")

    def _admits(self, method: str) -> bool:
        request = self.request
        if not self._site.is_called(request.host_name):
            self._refuse(403, "The Host header does not name this server. Use the address that it printed.")
        elif request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin" and method == "POST":
            self._refuse(403, "Pages of other sites may not ask this server.")
        elif request.path not in (_QUESTIONS if method == "POST" else ["/"]):
            self._refuse(405 if request.path in [*_QUESTIONS, "/"] else 404, "This server has GET / and POST /query.")
        elif len(self._body) > MOST_BYTES:
            self._refuse(413, f"A request may have {MOST_BYTES:,} bytes.")
        elif self._site.waiting >= MOST_WAITING:
            self.set_header("Retry-After", 1)
            self._refuse(503, f"{MOST_WAITING} requests are waiting already. Try again shortly.")
        else:
            return True
        return False

    async def _reply(self, work: Callable[[Answers], bytes], kind: str) -> None:
        self._site.waiting += 1
        try:
            self.write(await self._site.watcher.run(work))
            self.set_header("Content-Type", kind)
        except PgmError as error:
            self._refuse(400, str(error))
        finally:
            self._site.waiting -= 1

    def _refuse(self, status: int, error: str) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "application/json")
        self.write(_json({"error": error}))


def _json(facts: dict[str, Any]) -> bytes:
    return json.dumps(facts, default=str).encode()


async def serve(watcher: ModelWatcher, host: str, port: int, started: Callable[[str, bool], None]) -> None:
    """Until it is cancelled. `started` gets the address, and whether only this machine can reach it."""
    try:
        sockets = bind_sockets(port, host)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SettingsError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    is_private = all(ipaddress.ip_address(one.getsockname()[0]).is_loopback for one in sockets)
    names = {"localhost", host.lower()} | (set() if is_private else {socket.gethostname(), socket.getfqdn()})
    site = Site(watcher, {name.lower() for name in names}, is_private)
    logging.getLogger("tornado.access").disabled = True  # an address holds a question, which may be about a person
    server = HTTPServer(
        Application([(".*", Handler, {"site": site})]), body_timeout=_PATIENCE, idle_connection_timeout=10 * _PATIENCE
    )
    server.add_sockets(sockets)
    looking = PeriodicCallback(watcher.refresh, _LOOK_EVERY)
    looking.start()
    try:
        started(f"http://{f'[{host}]' if ':' in host else host}:{sockets[0].getsockname()[1]}/", is_private)
        await asyncio.Event().wait()
    finally:
        looking.stop()
        server.stop()
        watcher.close()
