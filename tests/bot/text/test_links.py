from bot.text.links import WebRepository

ACME = WebRepository("https://github.com", "acme", "kernels.cu")


def test_a_permalink_names_the_commit_and_quotes_the_path():
    page = "https://github.com/acme/kernels.cu/blob/abc"
    assert ACME.permalink("abc", "a b/(c)#.py", 3, 3) == f"{page}/a%20b/%28c%29%23.py#L3"
    assert ACME.permalink("abc", "\udcff.py", 3, 5) == f"{page}/%FF.py#L3-L5"


def test_a_pull_request_is_linked_only_where_that_leaves_no_backlink():
    assert ACME.pull_request(7) == "https://redirect.github.com/acme/kernels.cu/pull/7"
    assert WebRepository("https://git.example", "acme", "kernels").pull_request(7) is None
