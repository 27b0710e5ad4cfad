"""A model server on 127.0.0.1 with OpenAI's Responses API and Anthropic's Messages API.

Its first reply runs the prompt's `RUN <command>` line in the harness's shell tool. Its second reply is "done".
"""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 1000, 400, 50  # per call; the input includes the cached tokens


def find_command(messages):
    return json.loads(f'"{re.findall(r"RUN (.*?) END", json.dumps(messages))[-1]}"')


def iterate_openai_events(request):
    if any(item.get("type", "").endswith("call_output") for item in request["input"]):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    else:
        arguments = json.dumps({"cmd": find_command(request["input"]), "login": False})
        item = {"type": "function_call", "call_id": uuid4().hex, "name": "exec_command", "arguments": arguments}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 10},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    response = {"id": f"resp_{uuid4().hex}", "model": request["model"]}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item | {"id": uuid4().hex}}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def iterate_anthropic_events(request):
    has_result = '"tool_result"' in json.dumps(request["messages"])
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": "done" if has_result else "Running it."})]
    if not has_result:
        arguments = json.dumps({"command": find_command(request["messages"])})
        tool_use = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": "Bash", "input": {}}
        blocks.append((tool_use, {"type": "input_json_delta", "partial_json": arguments}))
    usage = {"input_tokens": INPUT_TOKENS - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 1}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "content": [], "usage": usage}
    yield {"type": "message_start", "message": message | {"model": request["model"]}}
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop_reason = "end_turn" if has_result else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


class ModelHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        routes = {"/v1/responses": iterate_openai_events, "/v1/messages": iterate_anthropic_events}
        iterate_events = routes.get(self.path.partition("?")[0])
        if iterate_events is None or "RUN " not in json.dumps(request):
            self.send_error(400)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in iterate_events(request):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def run_model_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), ModelHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
