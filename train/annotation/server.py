"""Sends one post at a time to a server with OpenAI's chat interface."""

import os
import re
import threading
import urllib.parse
from typing import Any, NamedTuple

import openai

from ...errors import InputError
from .prompt import ChatPrompt, Token

KEY_VARIABLE = "OPENAI_API_KEY"
_EXAMPLE = "as in http://localhost:8080/v1"
# The client waits as long as `Retry-After` says, or else from 0.5 s, doubling up to 8.
_RETRIES, _RETRIES_IF_THROTTLED = 3, 12
_ALTERNATIVES = 20  # the most that OpenAI gives
_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")
# What a server may lack, by the words with which it would refuse it
_OPTIONAL = {
    "logprobs": r"log_?probs",
    "response_format": r"response.?format|schema|structured",
    "temperature": r"temperature",
    "max_tokens": r"max_completion_tokens",
}


class Reply(NamedTuple):
    text: str
    is_cut: bool
    tokens: list[Token]
    model: str  # as the server names it


class RequestError(Exception):
    """One post got no reply. Others still may."""


class ChatServer:
    def __init__(self, url: str, model: str, *, max_tokens: int, timeout: float) -> None:
        """It sends nothing yet."""
        self.url, self.model, self.max_tokens = checked_url(url), model, max_tokens
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds a character that no key has; set it again")
        self.lacking: set[str] = set()
        self._lock, self.has_replied = threading.Lock(), False
        host = urllib.parse.urlsplit(self.url).hostname or ""
        self.is_local = bool(_THIS_MACHINE.fullmatch(host))
        self._client = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",  # the client insists on one
            timeout=timeout,
            max_retries=_RETRIES,
            # A redirect, or a proxy in front of this machine, would take the posts elsewhere.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=not self.is_local
            ),
        )

    @property
    def has_key(self) -> bool:
        return bool(self._key)

    def ask(self, prompt: ChatPrompt, post: str) -> Reply:
        """An `InputError` is a fault that every other post would meet too."""
        try:
            completion = self._completion(prompt, post)
        except openai.APITimeoutError as error:
            raise RequestError("it took too long (see --timeout)") from error
        except openai.APIConnectionError as error:
            raise InputError(f"{self.url} does not answer; check that it is running") from error
        except openai.APIStatusError as error:
            raise self._explained(error) from None  # the server's words may hold the key
        except ValueError as error:
            raise RequestError("its reply is not JSON") from error
        try:
            return _reply(completion)
        except (AttributeError, TypeError, IndexError, ValueError) as error:
            raise RequestError("its reply is not a chat completion") from error

    def _completion(self, prompt: ChatPrompt, post: str) -> Any:
        """Whatever the server refuses is left out from then on."""
        lacking = set(self.lacking)
        while True:
            try:
                completion = self._patiently(self._request(prompt, post, lacking))
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                left = [name for name in _OPTIONAL if name not in lacking]
                named = [name for name in left if re.search(_OPTIONAL[name], error.message, re.I)]
                # Until it has replied once, it may be refusing something without saying what.
                if not (suspects := named or ([] if self.has_replied else left)):
                    raise
                lacking.add(suspects[0])
            else:
                with self._lock:
                    self.lacking, self.has_replied = self.lacking | lacking, True
                return completion

    def _request(self, prompt: ChatPrompt, post: str, lacking: set[str]) -> dict[str, Any]:
        optional = {
            "logprobs": {"logprobs": True, "top_logprobs": _ALTERNATIVES},
            "response_format": {"response_format": prompt.response_format},
            "temperature": {"temperature": 0},
        }
        limit = "max_completion_tokens" if "max_tokens" in lacking else "max_tokens"
        request = {"model": self.model, "messages": prompt.messages(post), "stream": False}
        for name in optional.keys() - lacking:
            request |= optional[name]
        return request | {limit: self.max_tokens}

    def _patiently(self, request: dict[str, Any]) -> Any:
        """Limits are often by the minute, which is longer than a dead server is worth."""
        try:
            return self._client.chat.completions.create(**request)
        except openai.RateLimitError as error:
            if error.code == "insufficient_quota":
                raise
        patient = self._client.with_options(max_retries=_RETRIES_IF_THROTTLED)
        return patient.chat.completions.create(**request)

    def _explained(self, error: openai.APIStatusError) -> Exception:
        said = error.body.get("message") if isinstance(error.body, dict) else error.body
        said = " ".join(str(said or error.message).split())
        said = (said.replace(self._key, "[the key]") if self._key else said)[:200]
        status = error.status_code
        advice = {
            401: f"put its key in {KEY_VARIABLE}",
            402: "check your account",
            403: f"check that the key in {KEY_VARIABLE} may use this model",
            404: "check --model, and the address",
            405: "check the address",
            429: "check your quota, wait, or lower --workers",
        }.get(status, "give the address that it leads to" if status < 400 else "")
        if advice:
            return InputError(f"{self.url} gave error {status} ({said}); {advice}")
        return RequestError(f"error {status} ({said})")


def checked_url(url: str) -> str:
    """It is not repeated in a refusal, as it may hold a key."""
    try:
        parts = urllib.parse.urlsplit(url := url.strip().rstrip("/"))
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound, parts = False, None
    if not (is_sound and parts and url.isprintable() and " " not in url):
        raise InputError(f"--server is no web address; write it {_EXAMPLE}")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise InputError(f"--server has more than an address; put any key in {KEY_VARIABLE}")
    if not parts.path or parts.path.endswith("/completions"):
        raise InputError(f"--server should end in /v1, {_EXAMPLE}")
    return url


def _reply(completion: Any) -> Reply:
    choice = completion.choices[0]
    tokens = [
        Token(
            _bytes(it), {_bytes(one): float(one.logprob) for one in (*(it.top_logprobs or ()), it)}
        )
        for it in getattr(choice.logprobs, "content", None) or ()
    ]
    text, model = str(choice.message.content or ""), str(completion.model or "")
    return Reply(text, choice.finish_reason == "length", tokens, model)


def _bytes(token: Any) -> bytes:
    """A token may be part of a character."""
    return bytes(token.bytes) if token.bytes else token.token.encode(errors="replace")
