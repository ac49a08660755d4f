import subprocess
import sys

import pytest

from demitasse.tools.main import main_parser, train_parser


def parsers(parser):
    yield parser
    for command in parser.commands.choices.values() if parser.commands else ():
        yield from parsers(command)


def test_every_help_has_an_example():
    for parser in parsers(main_parser()):
        assert parser.prog in parser.format_help().partition("examples:")[2], parser.prog


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from demitasse.tools.main import main_parser; main_parser().format_help(); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"numpy", "llvmlite", "google.protobuf", "rich"} & set(loaded)


def test_caffes_spellings():
    args = train_parser().parse_args(["-solver", "a_b", "--max_iter=3", "-batch-size=2"])
    assert (args.solver, args.max_iter, args.batch_size) == ("a_b", 3, 2)


@pytest.mark.parametrize(("words", "guess"), [("trian", "train"), ("train -solvr x", "--solver")])
def test_misspellings_get_a_suggestion(words, guess, capsys):
    with pytest.raises(SystemExit, match="2"):
        main_parser().parse_args(words.split())
    assert f"did you mean {guess}?" in capsys.readouterr().err
