"""A stand-in for a server with OpenAI's chat interface, on the loopback address."""

import http.server
import json
import math
import threading

import samples


def mood_of(post):
    found = (mood for mood, (words, *_) in samples.MOODS.items() if set(words) & set(post.split()))
    return next(found, "low")


def completion(content, tokens=None, finish_reason="stop"):
    """`tokens` has, for each one of the reply, its rivals' probabilities after its own."""

    def entry(token, probability):
        return {"token": token, "logprob": math.log(probability), "bytes": list(token.encode())}

    steps = [[entry(*item) for item in step.items()] for step in tokens or ()]
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content},
        "finish_reason": finish_reason,
        "logprobs": tokens and {"content": [step[0] | {"top_logprobs": step} for step in steps]},
    }
    return {"id": "1", "object": "chat.completion", "model": "/m/tiny.gguf", "choices": [choice]}


def error(status, message="no", **headers):
    return status, {"error": {"message": message}}, {"retry-after-ms": "1"} | headers


def usual_reply(request, post):
    mood = mood_of(post)
    shares = {mood: 0.6} | {other: 0.1 for other in samples.MOODS if other != mood} | {"I": 0.2}
    tokens = [{'{"label": "': 1.0}, shares, {'"}': 1.0}] if request.get("logprobs") else None
    return completion(json.dumps({"label": mood}), tokens)


class ChatServer(http.server.ThreadingHTTPServer):
    """`reply` gives a body, or a status with a body and headers, or None for the usual one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.posts, self.keys = [], [], set()
        self.reply = lambda request, post: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """A reply that raises drops the connection, as a server that dies does."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        post = json.loads(request["messages"][-1]["content"])["post"]
        self.server.requests.append(request)
        self.server.posts.append(post)
        self.server.keys.add(self.headers["Authorization"])
        reply = self.server.reply(request, post) or usual_reply(request, post)
        status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
