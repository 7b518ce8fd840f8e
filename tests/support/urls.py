"""Lists and serves the pages of the in-process depot."""

import threading
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler

from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer
from django.urls import get_resolver, reverse


def reverse_all_urls(get_argument):
    """Return every named URL. `get_argument` maps a parameter's name to its value."""
    return {
        name: reverse(name, args=list(map(get_argument, converters)))
        for name, (*_, converters) in get_resolver().reverse_dict.items()
        if isinstance(name, str)
    }


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serve_in_process_depot():
    """Yield the base URL. No background job runs."""
    with ThreadedWSGIServer(("127.0.0.1", 0), _QuietHandler) as server:
        server.set_app(WSGIHandler())
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
