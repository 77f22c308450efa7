import pytest

from bot.text.numbers import counted, gib, read_size, thousands


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (2**32, "4 GiB"),
        (100 * 2**30, "100 GiB"),
        (1_680_000 * 5_120 * 2, "16.02 GiB"),
        (12_933_120, "12.33 MiB"),
        (3 * 2**40, "3 TiB"),
        (512, "512 bytes"),
    ],
)
def test_a_size_has_the_unit_that_suits_it(size, text):
    assert gib(size) == text


def test_numbers_are_grouped_and_nouns_agree():
    assert thousands(-2_147_483_648) == "-2,147,483,648"
    assert [counted(n, "file") for n in (0, 1, 1200)] == ["0 files", "1 file", "1,200 files"]


@pytest.mark.parametrize(
    ("texts", "size"),
    [
        (["131072", "131,072", "131_072", "128k", "128 K", "2**17", "2^17", "0.125M", "131072.0"], 131_072),
        (["1e6", "1E+6", "1.0e6"], 10**6),
        (
            ["8.000", "1.5", "1,5", "0,128", "-1", "1e99", "2**63", "1e999999", "k", "", "inf", "4x", "١"],
            None,
        ),
    ],
)
def test_a_size_is_read_as_people_write_it(texts, size):
    assert [read_size(text) for text in texts] == [size] * len(texts)
