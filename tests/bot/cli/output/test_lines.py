from bot.cli.output.lines import concise_report, github_report
from rewriters import Confidence
from rewriters.findings import Skipped
from tests.support.results import finding, result

SOURCE = "x = a * b\ny = (c\n  * d)\n"


def test_concise_is_one_line_a_finding_or_gap():
    shown = result(SOURCE, finding(SOURCE, "a * b"), skipped=[Skipped("l\n.py", "a binary file")])
    first, second = concise_report([shown])
    assert first == (
        "k.py:1:5: high[triton-offset-overflow] `a * b` overflows 32 bits "
        "from 419,432 rows (4 GiB), in kernel"
    )
    assert second.startswith("l\\n.py:1:1: error[not-analysed] Not analysed: a binary file.")


def test_annotations_lead_with_the_surest_and_have_columns_only_within_a_line():
    findings = finding(SOURCE, "a * b", confidence=Confidence.MEDIUM), finding(SOURCE, "c\n  * d")
    assert [line.split("::")[1] for line in github_report([result(SOURCE, *findings)])] == [
        "error title=int64bot (triton-offset-overflow),file=k.py,line=2,endLine=3",
        "warning title=int64bot (triton-offset-overflow),file=k.py,line=1,endLine=1,col=5,endColumn=10",
    ]


def test_scanned_text_cannot_end_an_annotation_or_start_a_command():
    path, guess = "a,line=9::b%0A\r\n::stop.py", "100%\n::error::\u2028\x1b"
    (line,) = github_report(
        [result(SOURCE, finding(SOURCE, "a * b", path=path, guesses=(guess,)), path=path)]
    )
    assert line.isprintable() and ",file=a%2Cline=9%3A%3Ab%250A%0D%0A%3A%3Astop.py,line=1," in line
    assert line.endswith(r"Guess: 100%25\n::error::\u2028\x1b.")
