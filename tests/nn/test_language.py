import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pandas as pd
import pytest
from urllib3.util import Retry

import roadgraph as rg
from roadgraph.nn import ChatEndpoint, EndpointError
from roadgraph.nn.language import grade_in
from tests.nn.tiny_models import scene, tiny_model

KEY = "sk-not-a-real-key"
PATCH = np.full((8, 8, 3), (200, 0, 0), np.uint8)


def completion(text):
    return 200, json.dumps({"choices": [{"message": {"role": "assistant", "content": text}}]})


@pytest.fixture
def server(monkeypatch):
    """A chat server on loopback that gives its `replies` in turn; None is no reply."""
    monkeypatch.setattr(Retry, "sleep", lambda *_: None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.seen.append((self.path, self.headers["Authorization"], body))
            if (reply := mock.replies.pop(0)) is None:
                closing.wait()
                return
            self.send_response(reply[0])
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(reply[1].encode())

        def log_message(self, *_):
            pass

    closing = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.seen, mock.replies, mock.url = [], [], f"http://127.0.0.1:{mock.server_port}/v1"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        closing.set()
        mock.shutdown()


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return tiny_model("bert", tmp_path_factory.mktemp("bert"))


@pytest.mark.parametrize(
    ("sentence", "grade"),
    [
        ("This is a highway (high grade).", "high"),
        ("Grade: **Low**", "low"),
        ("It joins a highway, but its grade is medium, I think.", "medium"),
        ("A low-grade street, not a high grade one.", "low"),
        ("This is a local street.", "low"),
        ("A highway or a local street.", None),
        ("A high wall hides the road.", None),
        ("", None),
        ("This isn't a highway.", None),
        ("Is it a highway (high grade), a main road (medium grade) or a local street (low grade)?", None),
        ("It could be medium or low grade.", None),
        ("<think>High grade or low grade? </think> It is wide and busy, so medium grade.", "medium"),
    ],
)
def test_the_grade_is_read_from_the_sentence(sentence, grade):
    assert grade_in(sentence) == grade


def test_the_request_follows_the_protocol_and_is_retried(server):
    server.replies += [(429, ""), (503, ""), completion(" A road. ")]
    assert ChatEndpoint(server.url, "seer", KEY).ask("Which?", PATCH) == "A road."
    path, authorisation, body = server.seen[-1]
    assert (path, authorisation, body["model"], len(server.seen)) == (
        "/v1/chat/completions",
        f"Bearer {KEY}",
        "seer",
        3,
    )
    text, picture = body["messages"][0]["content"]
    jpeg = base64.b64decode(picture["image_url"]["url"].removeprefix("data:image/jpeg;base64,"))
    assert text == {"type": "text", "text": "Which?"}
    assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)[0, 0].tolist() == pytest.approx(
        [0, 0, 200], abs=4
    )


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([(401, f"Wrong key {KEY}")], "answered 401: Wrong key <key>$"),
        ([(401, "Wrong key " + KEY.replace("-", r"\u002d"))], "answered 401: Wrong key <key>$"),
        ([(500, "down")] * 2, "answered 500"),
        ([(307, "")], "answered 307"),
        ([(200, "<html>")], "not answer with a chat completion"),
        ([None, None], "in 2 tries"),
    ],
)
def test_failures_are_named_and_show_no_key(server, replies, message):
    server.replies += replies
    with pytest.raises(EndpointError, match=message):
        ChatEndpoint(server.url, "seer", KEY, timeout_s=0.3 if None in replies else 30, retries=1).ask(
            "?", PATCH
        )
    assert len(server.seen) <= len(replies)


def test_a_server_on_this_machine_is_never_reached_through_a_proxy(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
    server.replies.append(completion(f"You sent {KEY}"))
    assert ChatEndpoint(server.url, "seer", KEY).ask("?", PATCH) == "You sent <key>"
    assert server.seen[0][0] == "/v1/chat/completions"  # A proxy is sent the whole address.


def test_an_address_that_holds_a_secret_or_no_scheme_is_refused(server):
    for url in (
        server.url.replace("//", f"//me:{KEY}@"),
        f"{server.url}?key={KEY}",
        server.url.removeprefix("http://"),
    ):
        with pytest.raises(rg.InputError) as refusal:
            ChatEndpoint(url, "seer")
        assert KEY not in str(refusal.value)


def test_a_failed_run_goes_on_from_its_answers(server, embedder, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    graph, image = scene()
    scores = pd.DataFrame({"p_high": 0.6, "p_medium": 0.3, "p_low": 0.1}, [0, 1])
    options = {
        "chat": ChatEndpoint(server.url, "seer"),
        "embedder": embedder,
        "cache": tmp_path,
        "scores": scores,
    }
    server.replies += [completion("A highway: high grade."), (400, ""), completion("I cannot tell.")]
    with pytest.raises(EndpointError):
        rg.nn.language_prior(graph, image, resolution_m=1, **options)
    with pytest.warns(rg.RoadGraphWarning, match="1 of 2 edges"):
        prior = rg.nn.language_prior(graph, image, resolution_m=1, **options)
    assert [authorisation for _, authorisation, _ in server.seen] == [None] * 3
    assert "60% high" in server.seen[0][2]["messages"][0]["content"][0]["text"]
    assert prior.sentence.tolist() == ["A highway: high grade.", "I cannot tell."]
    assert prior.p_high.tolist() == pytest.approx([0.8, np.nan], nan_ok=True)
    assert prior.filter(like="text_").shape == (2, 16)
    assert rg.grade(graph, priors={"language": prior}, trust={"language": 9}).edges.road_grade[0] == "high"


def test_only_as_many_edges_as_asked_for_are_sent(server, embedder, tmp_path):
    server.replies.append(completion("Low grade."))
    chat = ChatEndpoint(server.url, "seer", KEY)
    prior = rg.nn.language_prior(
        *scene(), chat=chat, edges=1, embedder=embedder, cache=tmp_path, resolution_m=1
    )
    assert len(prior) == len(server.seen) == 1
    assert KEY.encode() not in (tmp_path / "answers-1.sqlite").read_bytes()


@pytest.mark.hub
@pytest.mark.filterwarnings("ignore:.*names no grade")
def test_the_local_model_answers_and_feeds_the_shipped_grader():
    graph, image = scene()
    prior = rg.nn.language_prior(graph, image, edges=[0], cache=False, resolution_m=1)
    assert any(word in prior.sentence[0] for word in ("road", "highway", "street"))
    assert rg.grade(graph, priors={"language": prior}).edges.p_low.notna().all()
