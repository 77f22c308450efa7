import pytest

from bot.text.numbers import counted, gib, thousands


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
