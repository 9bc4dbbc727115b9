"""Tables on the console."""

from pet.report.text import table


def test_cells_are_plain_text_and_are_never_cut_or_wrapped():
    long = "word " * 200 + "end"
    rows = [("[red]:smile:[/x]", long), ("日本\x1b\n", "")]
    assert table(("name", "n"), rows).splitlines() == [
        "name              n",
        f"[red]:smile:[/x]  {long}",
        "日本\\x1b\\n",
    ]
