"""A mock Anthropic API on loopback that responds immediately, so only passdown is timed."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from passdown.model import ITEM_KINDS

_ANSWER = {
    **dict.fromkeys(("title", "preamble", "summary", "context"), "Retries now back off."),
    **dict.fromkeys((*ITEM_KINDS, "lessons", "verdicts"), ()),
    "commit_message": "",
}
_MESSAGE = {
    "type": "message",
    "content": [{"type": "text", "text": json.dumps(_ANSWER)}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 1, "output_tokens": 1},
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(_MESSAGE).encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serve_mock_model() -> Iterator[list[str]]:
    """Run the mock API, and yield the `NAME=value` variables that point passdown to it."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            yield [f"ANTHROPIC_BASE_URL={address}", "ANTHROPIC_API_KEY=made-up"]
        finally:
            server.shutdown()
