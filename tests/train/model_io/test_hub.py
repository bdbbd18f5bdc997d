"""Models by name, from a local stand-in for a mirror of the hub, which lists no files."""

import hashlib
import http.server
import threading

import pytest
from huggingface_hub import constants

from pragmax.errors import InputError
from pragmax.train.model_io.hub import find_model

FILES = {
    "whole": ("config.json", "tokenizer.json", "pragmax.json", "model.safetensors"),
    "pickled": ("config.json", "vocab.txt", "bpe.codes", "pytorch_model.bin"),
    "both": ("config.json", "model.safetensors", "pytorch_model.bin"),
    "bare": ("config.json",),
    "flaky": ("config.json", "tokenizer.json", "model.safetensors"),
}


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, model, *_, file = self.path.split("/")
        held = file in FILES.get(model, ())
        if (model, file) == ("flaky", "pragmax.json"):
            return self.send_error(503)
        self.send_response(200 if held else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha1(file.encode()).hexdigest())
        self.send_header("Content-Length", str(len(file) * held))
        if not held:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return file.encode() * held

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture(autouse=True)
def _mirror(monkeypatch, tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield
        server.shutdown()


def held(name, **options):
    return {path.name for path in find_model(f"owner/{name}", **options).iterdir()}


@pytest.mark.parametrize("name", ["whole", "pickled"])
def test_a_model_comes_whole_and_then_opens_offline(name, monkeypatch):
    assert held(name) == set(FILES[name])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert held(name) == set(FILES[name])


def test_weights_come_only_when_asked_for_and_in_one_format():
    assert held("both", weights=False) == {"config.json"}
    assert held("both") == {"config.json", "model.safetensors"}


@pytest.mark.parametrize(("name", "cause"), [("absent", "check the name"), ("bare", "no weights")])
def test_a_model_that_cannot_be_had_is_refused(name, cause):
    with pytest.raises(InputError, match=f"owner/{name} .*{cause}"):
        held(name)


def test_a_file_that_the_hub_failed_to_serve_is_not_taken_for_absent(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the library's own retries
    with pytest.raises(InputError, match="did not serve it"):
        held("flaky")
