"""Who is answered, and who is not."""

import json
from contextlib import ExitStack

import pytest
from websockets.exceptions import InvalidStatus

from tapereader.errors import InputError
from tapereader.serve import app
from tapereader.serve.access import Tokens
from tests.serve.clients import HOST, TOKENS, messages, received, serving, wait_until


@pytest.fixture
def service(trio):
    with serving(trio["move"]) as caller:
        yield caller


def refusal_of(service, **options):
    with pytest.raises(InvalidStatus) as refused:
        service.socket(**options).close()
    return refused.value.response.status_code


def test_nothing_but_health_answers_without_the_right_token(service, close):
    wrong = [None, "", "wrong", TOKENS.program[:-1], TOKENS.program + "x", "é"]
    for token in wrong:
        for path in ("/", "/metrics", "/screen/stock?id=AAA", "/other", "/health/", "/?token=x"):
            reply = service.request("GET", path, token=token)
            assert (reply.status, reply.headers["www-authenticate"]) == (401, "Bearer")
            assert "set-cookie" not in reply.headers
        assert service.post(messages(close)[0], token=token).status == 401
    for path in ("/ws", "/screen", "/health"):
        assert [refusal_of(service, path=path, token=token) for token in wrong[:3]] == [401] * 3
    assert service.health().json["last_instant"] is None
    assert service.metric("errors_total", kind="unauthorized") == 6 * 7 + 9


def test_the_programs_token_does_not_count_in_an_address_or_a_cookie(service):
    assert service.request("GET", f"/?token={TOKENS.program}", token=None).status == 401
    cookie = f"tapereader_{service.port}={TOKENS.program}"
    assert service.request("GET", "/", token=None, Cookie=cookie).status == 401


def test_a_viewer_gets_a_cookie_with_which_it_can_read_but_not_post(service, close):
    page = service.request("GET", f"/?token={TOKENS.viewer}", token=None)
    cookie, *attributes = page.headers["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=lax"} <= set(attributes) and "Secure" not in attributes
    assert TOKENS.program not in page.text + cookie
    first = messages(close)[0]
    assert service.post(first, token=TOKENS.viewer).status == 403
    assert service.post(first, token=None, Cookie=cookie).status == 403
    with service.socket(token=None, headers={"Cookie": cookie}) as viewer:
        viewer.send(first)
        assert received(viewer) == [{"error": "the screen's token can only read."}]
        assert service.health().json["last_instant"] is None
        assert service.answers([first]) == received(viewer)


def test_the_cookie_is_secure_behind_a_proxy_with_tls(service):
    page = service.request("GET", "/", token=TOKENS.viewer, **{"X-Forwarded-Proto": "https"})
    assert "Secure" in page.headers["set-cookie"].split("; ")


def test_a_socket_is_refused_to_a_page_of_another_origin(service):
    for origin in (f"http://{HOST}:1", "https://example.com", "null", "http://["):
        assert refusal_of(service, origin=origin) == 403
    service.socket(origin=f"http://{HOST}:{service.port}").close()


def test_viewers_at_their_limit_leave_room_for_programs(service, monkeypatch):
    monkeypatch.setattr(app, "MOST_CLIENTS", 2)
    with ExitStack() as sockets:
        for path in ("/ws", "/screen"):
            sockets.enter_context(service.socket(path, TOKENS.viewer))
        with pytest.raises(InvalidStatus) as refused:
            service.socket(token=TOKENS.viewer)
        assert json.loads(refused.value.response.body) == {
            "error": "2 viewers are connected, which is the limit."
        }
        service.socket().close()
    wait_until(lambda: service.metric("clients", role="viewer") == 0)
    service.socket(token=TOKENS.viewer).close()


@pytest.mark.parametrize(("token", "cause"), [("", "empty"), (" \n", "empty"), ("pä", "ASCII")])
def test_a_token_that_could_not_work_is_refused(monkeypatch, token, cause):
    monkeypatch.setenv("TAPEREADER_TOKEN", token)
    with pytest.raises(InputError, match=cause):
        Tokens.from_environment()


def test_a_made_token_is_new_each_time_and_a_given_one_keeps_its_viewers(monkeypatch):
    monkeypatch.delenv("TAPEREADER_TOKEN", raising=False)
    one, other = Tokens.from_environment(), Tokens.from_environment()
    assert len({one.program, one.viewer, other.program, other.viewer}) == 4
    monkeypatch.setenv("TAPEREADER_TOKEN", one.program + "\n")
    assert Tokens.from_environment().viewer == one.viewer
