"""Gateways with one fault each, before a real llama-server. As a script: gateway.py FAULT SERVER MODEL PORT"""

import html
import http.client
import json
import re
import subprocess
import sys
import threading
import unicodedata
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from socket import create_server
from urllib.parse import unquote

# A fault is given the request, a function that asks the server, and what it has noted on this connection and on all.


def right(body, ask, connection, memory):
    return ask(body)


def changing(change):
    """`change` gives another request for a parsed one. What it leaves as it is goes on byte for byte."""

    def answer(body, ask, connection, memory):
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            if (changed := change(json.loads(body), ask)) != json.loads(body):
                body = json.dumps(changed).encode()
        return ask(body)

    return answer


def tidying(tidy):
    def change(request, ask):
        return {**request, "state": tidy(request["state"])} if isinstance(request["state"], str) else request

    return changing(change)


def tidying_instructions(request, ask):
    questions = request["questions"].items()
    return {**request, "questions": {k: {**q, "instructions": html.unescape(q["instructions"])} for k, q in questions}}


def caching(key_of):
    def answer(body, ask, connection, memory):
        try:
            key = key_of(json.loads(body))
        except (ValueError, LookupError, TypeError, RecursionError):
            return ask(body)
        return memory[key] if key in memory else memory.setdefault(key, ask(body))

    return answer


def first_on_the_connection(body, ask, connection, memory):
    return connection.setdefault("first", ask(body))


def losing_answers(most):
    def answer(body, ask, connection, memory):
        status, data = ask(body)
        if status == 200:
            reply = json.loads(data)
            data = json.dumps({**reply, "answers": dict(list(reply["answers"].items())[:most])}).encode()
        return status, data

    return answer


def repeating_answers(body, ask, connection, memory):
    status, data = ask(body)
    if status == 200:
        reply = json.loads(data)
        answers = dict(zip(reply["answers"], cycle(list(reply["answers"].values())[:16])))
        data = json.dumps({**reply, "answers": answers}).encode()
    return status, data


def always_crowded(body, ask, connection, memory):
    status, data = ask(body)
    error = {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}
    is_crowded = status == 200 and len(json.loads(data)["answers"]) > 3
    return (500, json.dumps({"error": error}).encode()) if is_crowded else (status, data)


def tidying_descriptions(request, ask):
    def tidied(question):
        return {
            **question,
            "criteria": {key: text and html.unescape(text) for key, text in question["criteria"].items()},
        }

    return {**request, "questions": {name: tidied(question) for name, question in request["questions"].items()}}


def cutting_to(budget):
    """It learns a prompt's length from the server's own reply or refusal, and asks again with a shorter state."""

    def change(request, ask):
        reply = json.loads(ask(json.dumps(request).encode())[1])
        length = reply["usage"]["input_tokens"] if "usage" in reply else reply["error"]["n_prompt_tokens"]
        is_over = length > budget and len(request["questions"]) == 1
        return (
            {**request, "state": request["state"][: len(request["state"]) * budget // length]} if is_over else request
        )

    return changing(change)


FAULTS = {
    "right": right,
    "kept-connection": first_on_the_connection,
    "16-answers": losing_answers(16),
    "64-answers": losing_answers(64),
    "cache-without-order": caching(lambda request: json.dumps(request, sort_keys=True)),
    "cache-without-case": caching(lambda request: json.dumps(request).lower()),
    "cache-of-beginnings": caching(lambda request: json.dumps([request["state"][:1024], request["questions"]])),
    "repeated-answers": repeating_answers,
    "crowded": always_crowded,
    "descriptions": changing(tidying_descriptions),
    "cut-to-1500": cutting_to(1500),
    "cut-to-6000": cutting_to(6000),
    "quotes": tidying(lambda text: text.replace("“", '"').replace("”", '"')),
    "entities": tidying(html.unescape),
    "blank-lines": tidying(lambda text: re.sub(r"\n{3,}", "\n\n", text)),
    "spaces": tidying(lambda text: re.sub(" {2,}", " ", text)),
    "percent-escapes": tidying(unquote),
    "nfkc": tidying(lambda text: unicodedata.normalize("NFKC", text)),
    "addresses": tidying(lambda text: re.sub(r"[\w.+]+@\w+\.\w+", "[EMAIL]", text)),
    "card-digits": tidying(lambda text: re.sub(r"\d{4}(?= \d{4})", "****", text)),
    "instructions": changing(tidying_instructions),
}


def gateway(fault, behind, port=0):
    memory = {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle(self):
            self.noted = {}
            with suppress(OSError):  # the server behind is still loading
                super().handle()

        def ask(self, body):
            with closing(http.client.HTTPConnection(behind)) as connection:
                connection.request(self.command, self.path, body)
                response = connection.getresponse()
                return response.status, response.read()

        def do_GET(self):
            self.reply(*self.ask(None))

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(*(fault if self.path == "/v1/systemone" else right)(body, self.ask, self.noted, memory))

        def reply(self, status, data):
            self.send_response_only(status)
            self.send_header("Content-Length", len(data))
            self.end_headers()
            self.wfile.write(data)

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


@contextmanager
def before(server, name):
    """The URL of a gateway with this fault."""
    with gateway(FAULTS[name], server.client.url.removeprefix("http://")) as own:
        threading.Thread(target=own.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{own.server_port}"
        finally:
            own.shutdown()


if __name__ == "__main__":
    name, program, model, port = sys.argv[1:]
    with create_server(("127.0.0.1", 0)) as finder:
        inner = finder.getsockname()[1]
    with subprocess.Popen([program, "-m", model, "--port", str(inner)]) as process:
        own = gateway(FAULTS[name], f"127.0.0.1:{inner}", int(port))
        threading.Thread(target=own.serve_forever, daemon=True).start()
    sys.exit(process.returncode)
