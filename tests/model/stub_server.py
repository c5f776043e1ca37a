"""A loopback server with predefined responses, for errors that `fake_model` cannot produce."""

import json
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ReceivedRequest = namedtuple("ReceivedRequest", "path headers body")


class StubHttpServer(ThreadingHTTPServer):
    """Calls each of `responders` in turn with the request handler. The last one repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), StubRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.responders, self.received_requests = [], []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()


class StubRequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        requests, responders = self.server.received_requests, self.server.responders
        requests.append(ReceivedRequest(self.path, self.headers, json.loads(body or "null")))
        responders[min(len(requests), len(responders)) - 1](self)

    do_GET = do_POST


def make_raw_response(text, status=200, headers=None):
    def send_response(handler):
        handler.send_response(status)
        for name, value in (headers or {}).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(text.encode())

    return send_response


def make_json_response(body, status=200, headers=None):
    return make_raw_response(
        json.dumps(body), status, {"content-type": "application/json"} | (headers or {})
    )


def make_error_body(error_type, message, **extra_fields):
    return {"type": "error", "error": {"type": error_type, "message": message} | extra_fields}


def make_stream_response(events, headers=None):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return make_raw_response(text, headers={"content-type": "text/event-stream"} | (headers or {}))


def make_stream_events(*blocks, stop_reason="end_turn", **delta_fields):
    """Stream `blocks`, each a start block and its deltas, as 1,000 input and 100 output tokens."""
    usage = {"input_tokens": 1000, "output_tokens": 1, "cache_read_input_tokens": None}
    events = [{"type": "message_start", "message": {"content": [], "usage": usage}}]
    for index, (start_block, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start_block})
        events += [
            {"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas
        ]
        events.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": None, "output_tokens": 100}
    events.append(
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason} | delta_fields,
            "usage": usage,
        }
    )
    return [*events, {"type": "message_stop"}]


def make_text_block(*chunks):
    start_block = {"type": "text", "text": "", "citations": None}
    return [start_block, *({"type": "text_delta", "text": chunk} for chunk in chunks)]


def make_tool_use_block(*chunks):
    start_block = {"type": "tool_use", "id": "t1", "name": "bash", "input": {}}
    return [start_block, *({"type": "input_json_delta", "partial_json": chunk} for chunk in chunks)]


HELLO_RESPONSE = make_stream_response(make_stream_events(make_text_block("Hel", "lo")))
