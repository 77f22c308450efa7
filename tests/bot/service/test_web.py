"""The operator's routes."""

import os

import pytest
import requests

from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, unmendable
from tests.support.service.process import OPERATOR_TOKEN
from tests.support.service.world import ONE_FILE_EACH, SETTINGS


@pytest.mark.parametrize("path", ["/", "/metrics"])
def test_page_and_metrics_need_the_operators_token(world, path):
    def status(**options):
        return requests.get(world.server.url + path, **options).status_code

    for header in (None, "Bearer ", "Bearer wrong", "Basic !", "Basic é", f"Other {OPERATOR_TOKEN}"):
        assert status(headers={"Authorization": header}) == 401
    assert status(auth=("anybody", "wrong")) == 401
    assert status(auth=("anybody", OPERATOR_TOKEN)) == 200


def test_health_needs_no_token_and_nothing_else_is_served(world):
    assert requests.get(f"{world.server.url}/healthz").json() == {"status": "ok"}
    assert {requests.get(world.server.url + path).status_code for path in ("/docs", "/openapi.json")} == {404}


def test_metrics_follow_what_happens(world):
    def read():
        return [
            world.server.metric("int64bot_deliveries_total", result="queued"),
            world.server.metric("int64bot_jobs_total", kind="scan", result="done"),
            world.server.metric("int64bot_actions_total", action="open"),
            world.server.metric("int64bot_findings", confidence="high"),
            world.server.metric("int64bot_open_pull_requests"),
            world.server.metric("int64bot_repositories"),
        ]

    before = read()
    world.installed({"a.py": faulty("a")})
    assert read() == [value + 1 for value in before]


def test_the_status_page_in_a_browser(world, browser, tmp_path):
    hostile = "<img src=x onerror=alert(1)>.py"
    names = ["rope", "swiglu", "layer_norm"]
    files = {f"ops/{name}.py": faulty(name) for name in names} | {hostile: faulty("odd"), **ONE_FILE_EACH}
    files |= autograd("attention") | unmendable("dropout")
    repository = world.installed(files, "page/kernels")
    world.merge(repository.pulls[1])
    world.installed({SETTINGS: "exclud = []\n"}, "page/misconfigured")
    world.installed({"a.py": fixed("a")}, "page/clean")
    world.github.fail("GET /repos/page/blocked$", 403, message="<b>Blocked</b> by an IP allow list")
    world.installed({}, "page/blocked")

    page = browser.new_context(http_credentials={"username": "", "password": OPERATOR_TOKEN}).new_page()
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(world.server.url)
    page.screenshot(
        path=f"{os.environ.get('INT64BOT_TEST_SCREENSHOTS', tmp_path)}/status.png", full_page=True
    )
    section = page.get_by_role("region", name="page/kernels")
    assert section.locator(".pulls .tag").all_inner_texts() == ["open", "open", "merged"]
    row = section.get_by_role("row").filter(has_text=hostile)
    assert row.is_visible() and "524,289 rows (4 GiB)" in row.inner_text()
    cells = [each.locator("td").all_inner_texts() for each in section.get_by_role("row").all()[1:]]
    assert [rank for rank, *_ in cells] == list("12345")  # one row for both kernels of `Attention`
    assert sorted(state.split()[0] for *_, state in cells) == [
        "declined",
        "open",
        "open",
        "waiting",
        "waiting",
    ]
    assert (
        row.get_by_role("link")
        .first.get_attribute("href")
        .startswith(f"{world.github.url}/page/kernels/blob/")
    )
    assert "did you mean exclude?" in page.get_by_role("region", name="page/misconfigured").inner_text()
    assert "<b>Blocked</b> by" in page.locator("#failures tr", has_text="page/blocked").inner_text()
    assert page.locator("img, b").count() == 0 and not complaints

    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    section.locator("summary").click()
    assert not row.is_visible()
