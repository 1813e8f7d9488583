"""Language models that look at an image and answer: one on this machine, or any OpenAI-compatible server."""

import base64
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import cv2
import requests
import torch
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, RoadGraphError, require_positive
from roadgraph.core.files import FilePath
from roadgraph.nn.devices import choose_device
from roadgraph.nn.pretrained import Pretrained

LOCAL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
#: A small model answers the question only if its answer is begun for it.
_OPENING = "This is a"
_THIS_MACHINE = re.compile(r"(.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|::1")
_MOST_TOKENS = 24
_SHORTEST_KEY = 8


class EndpointError(RoadGraphError):
    """A chat server did not answer, or not as the protocol says."""


class LocalChat:
    """A vision and language model such as SmolVLM, from a folder or the hub, run on this machine."""

    def __init__(self, model: FilePath = LOCAL_MODEL, *, device: str = "auto") -> None:
        self._files, self._device = Pretrained(model), choose_device(device)
        #: What the cache knows this model by.
        self.identity = self._files.fingerprint

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        return self._files.load("AutoProcessor"), self._files.load_network(
            "AutoModelForImageTextToText", self._device
        )

    def ask(self, question: str, patch: Array) -> str:
        """Answer a question about an RGB image."""
        processor, model = self._parts
        message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
        text = f"{processor.apply_chat_template([message], add_generation_prompt=True)} {_OPENING}"
        inputs = processor(text=text, images=[patch], do_image_splitting=False, return_tensors="pt")
        with torch.inference_mode():
            tokens = model.generate(
                **inputs.to(self._device, model.dtype), max_new_tokens=_MOST_TOKENS, do_sample=False
            )
        answer = processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return f"{_OPENING} {answer.strip()}"


@dataclass(frozen=True)
class ChatEndpoint:
    """A server that speaks OpenAI's chat completions protocol. Image patches are sent to it.

    Parameters
    ----------
    url
        The base address, such as ``http://localhost:8000/v1``. Redirects are not followed.
    model
        The model's name on that server.
    api_key
        Sent as a bearer token. It is never read from the environment, shown or saved.
    timeout_s
        How long to wait for the server each time.
    retries
        How many more times to try, with growing pauses, after a time-out, a 429 or a server error.

    Examples
    --------
    >>> ChatEndpoint("http://localhost:8000/v1", "llava", api_key="secret")
    ChatEndpoint(url='http://localhost:8000/v1', model='llava', timeout_s=60.0, retries=3)
    """

    url: str
    model: str
    api_key: str | None = field(default=None, repr=False)
    timeout_s: float = 60.0
    retries: int = 3

    def __post_init__(self) -> None:
        require_positive(timeout_s=self.timeout_s)
        if self.retries < 0:
            raise InputError(f"retries must be 0 or more, not {self.retries}.")
        try:
            parts = urlsplit(self.url)
        except ValueError as error:
            raise InputError("The endpoint is not a valid address.") from error
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError(
                "The endpoint must start with http:// or https://, as in http://localhost:8000/v1."
            )
        if parts.username or parts.password or parts.query:
            raise InputError("The endpoint must hold no password or query; give a key as api_key.")
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise InputError("The API key has a line break or a letter that is not ASCII.")

    @property
    def identity(self) -> str:
        """What the cache knows this model by."""
        return f"{self.url} {self.model}"

    def ask(self, question: str, patch: Array) -> str:
        """Answer a question about an RGB image."""
        jpeg = base64.b64encode(cv2.imencode(".jpg", patch[..., ::-1])[1].tobytes()).decode()
        content = [
            {"type": "text", "text": question},
            {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{jpeg}"}},
        ]
        response = self._post({"model": self.model, "messages": [{"role": "user", "content": content}]})
        if response.status_code != 200:
            raise EndpointError(
                f"{self.url} answered {response.status_code}: {self._masked(response.text)[:200]}"
            )
        try:
            answer = str((response.json()["choices"][0]["message"]["content"] or "").strip())
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise EndpointError(f"{self.url} did not answer with a chat completion.") from error
        # A server that needs no key is often given a short word, which an answer may well hold.
        return self._masked(answer) if len(self.api_key or "") >= _SHORTEST_KEY else answer

    def _masked(self, text: str) -> str:
        """Take out the key, however JSON or a URL has escaped its punctuation."""
        parts = re.findall(r"[A-Za-z0-9]+", self.api_key or "")
        return re.sub(r"\S{1,18}?".join(parts), "<key>", text) if parts else text

    def _post(self, body: dict[str, Any]) -> requests.Response:
        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            if self.api_key:
                request.headers["Authorization"] = f"Bearer {self.api_key}"
            return request

        retry = Retry(
            self.retries,
            allowed_methods=["POST"],
            status_forcelist=[408, 429, 500, 502, 503, 504],
            backoff_factor=1,
            retry_after_max=120,
            raise_on_status=False,
        )
        address = self.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        with requests.Session() as session:
            # Otherwise HTTP_PROXY would take the imagery and the key off this machine.
            session.trust_env = not _THIS_MACHINE.fullmatch(urlsplit(address).hostname or "")
            session.mount(f"{urlsplit(address).scheme}://", HTTPAdapter(max_retries=retry))
            try:
                return session.post(
                    address, json=body, auth=sign, timeout=self.timeout_s, allow_redirects=False
                )
            except requests.RequestException as error:
                raise EndpointError(
                    f"No answer from {self.url} in {self.retries + 1} tries of up to {self.timeout_s:g} s "
                    f"({type(error).__name__})."
                ) from error
