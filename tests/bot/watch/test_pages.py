import os
import re
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, sharing, unmendable, widened
from tests.support.repositories import commit_files

HOSTILE = "<img src=x onerror=alert(1)>|[a](b).py"
TEMPLATE = """</blockquote></details><script>alert(1)</script>

Text <code>x <img src=y> ![z](http://127.0.0.1:9/z) [run](javascript:alert(1))

**Bold** <code>a &lt; b</code>
"""


def test_the_digest_in_a_browser(once, browser, tmp_path):
    doubles = faulty("wide").replace(
        "    x = x.view", "    x = torch.empty(x.shape, dtype=torch.float64)\n    x = x.view"
    )
    commit_files("one", {"0.py": doubles, "a.py": faulty("a"), "b.py": faulty("b"), "c.py": faulty("c")})
    commit_files("two", {"z.py": faulty("z"), ".github/int64bot/body.md.j2": TEMPLATE})
    once('repositories = ["./one", "./two", "./<b>gone"]')
    commit_files("one", {"c.py": fixed("c")})
    commit_files("two", {HOSTILE: faulty("odd")})
    folder = once().folder

    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto((folder / "latest.html").as_uri())
    assert page.locator(".tiles b").all_inner_texts() == ["1", "1", "4", "3"]
    # By rank, so the repositories take turns.
    names = page.locator(".card > summary .name").all_inner_texts()
    assert names == ["odd", "wide", "a", "z", "b"]

    card = page.locator(".card").first
    card.locator("summary").first.click()
    card.locator(".description summary").click()
    page.screenshot(
        path=Path(os.environ.get("INT64BOT_TEST_SCREENSHOTS", tmp_path), "digest.png"), full_page=True
    )
    assert HOSTILE in card.inner_text() and ".to(tl.int64)" in card.locator("pre .added").inner_text()
    assert card.locator("blockquote strong").inner_text() == "Bold"
    assert "a < b" in card.locator("blockquote code").all_inner_texts()
    assert (folder / card.get_by_role("link", name="patch").get_attribute("href")).is_file()
    assert page.locator("img, script, a[href^=javascript]").count() == 0
    assert page.locator(".chart circle").count() == 2
    assert (requests, complaints) == ([page.url], [])
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert all(table.bounding_box()["width"] < 390 for table in page.locator("table:visible").all())
    assert 0 < page.locator(".chart circle").last.bounding_box()["x"] < 390

    page.set_content(MarkdownIt().enable("table").render((folder / "latest.md").read_text()))
    assert "Repositories: 1 failed, 2 scanned." in page.locator("p").first.inner_text()
    cells = page.locator("tbody tr").first.locator("td")
    assert cells.count() == 5 and HOSTILE in cells.nth(2).inner_text() and not page.locator("img, b").count()
    assert all((folder / link.get_attribute("href")).is_file() for link in page.locator("a").all())


def test_an_operation_that_has_no_kernel_of_its_own_is_listed_too(once):
    wrapper = sharing("scale", "norm")["scale.py"].replace("    scale_kernel[", "    # scale_kernel[")
    commit_files("one", autograd("norm") | {"scale.py": wrapper})
    run = once('repositories = ["./one"]')
    assert {finding["path"] for finding in run.digest["findings"]} == {"norm_forward.py", "norm_backward.py"}
    assert sorted(re.findall(r"`(\w+)` in .*patch ready", (run.folder / "latest.md").read_text())) == [
        "Norm",
        "scale",
    ]


def test_an_operation_is_listed_once_and_is_fixed_only_when_all_of_it_is(once):
    def page():
        return (once('repositories = ["./one"]').folder / "latest.md").read_text()

    files = autograd("norm")
    commit_files("one", files | unmendable("drop"))
    first = page()
    assert re.findall(r"^\| one \| (\d) \| `(\w+)`.* \| from .* \| \[?(\w+)", first, re.MULTILINE) == [
        ("1", "Drop", "declined"),
        ("2", "Norm", "patch"),
    ]
    for name, news in (("norm_forward.py", "0 fixed, 2 still"), ("norm_backward.py", "1 fixed, 1 still")):
        commit_files("one", {name: widened(files[name])})
        assert f"**0 new, {news} open.**" in page()
