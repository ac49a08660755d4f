"""The tutorial works as it stands, and the manual names only pages, commands, flags and variables that exist."""

import itertools
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from mpi_jobs import unavailable
from PIL import Image

import demitasse
from demitasse.tools.main import main, main_parser

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FLAGS_OF_LAUNCHERS = {"--bind-to", "--map-by", "--mca", "--mpi", "--nodes", "--ntasks-per-node"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return [code for kind, code in FENCED.findall(page.read_text()) if kind == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def shell_lines(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def arguments_in(words):
    """What `demitasse` gets from these words, which may start with a launcher. None if they do not run it."""
    for index, word in enumerate(words):
        if Path(word).name == "demitasse" or word == "train":
            return words[index + (word != "train") :]
    return None


def flags_of(parser):
    commands = parser.commands.choices.values() if parser.commands else ()
    return set(parser.flags).union(*map(flags_of, commands))


def anchors(page):
    """As GitHub makes them from headings: a repeated one gains a number."""
    names = [
        re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in re.findall(r"(?m)^#+ (.*)", prose(page))
    ]
    return {f"{name}-{n}" if (n := names[:index].count(name)) else name for index, name in enumerate(names)}


def save_photo(path, stripes, random):
    """Stripes of some colour and width, which run across or down. Its size spares it a second resampling in predict."""
    wave = np.sin(np.mgrid[:256, :310][("across", "down").index(stripes)] / random.uniform(4, 8))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((128 + wave[..., None] * random.uniform(60, 120, 3)).astype(np.uint8)).save(path)


@pytest.mark.usefixtures("in_tmp_path")
def test_the_tutorial(capsys):
    """The sections of the other tasks are run in tools/tasks."""
    page, random, printed = ROOT / "docs/tutorial.md", np.random.default_rng(0), {}
    for stripes in ("across", "down"):
        for index in range(2):
            save_photo(Path("photos", f"rayé {stripes}", f"{index}.jpg"), stripes, random)
    save_photo(Path("new.jpg"), "down", random)
    assert len(blocks(page, "sh")[0].splitlines()) == 5

    for program, *arguments in itertools.takewhile(lambda words: "tags.csv" not in words, shell_lines(page)):
        assert program == "demitasse"
        status = main(arguments)
        printed[arguments[0]], errors = capsys.readouterr()
        if status and "Hugging Face hub" in errors:
            unavailable("the Hugging Face hub is out of reach")
        assert status == 0, errors

    assert re.search(r"rayé \w+", printed["predict"])[0] == "rayé down"
    assert "rayé across" in printed["test"]
    assert "finished" in printed["train"]
    assert Path("run/plot.png").read_bytes().startswith(b"\x89PNG")
    assert "digraph" in Path("net.dot").read_text()

    assert main(["predict", "--net", "run", "--json", "new.jpg"]) == 0
    best = json.loads(capsys.readouterr().out)[0]["top"][0]
    exec(*blocks(page, "python"), {})
    name, score = capsys.readouterr().out.rsplit(maxsplit=1)
    # A score near 1 would hide wrong preprocessing, so what it leaves to the other class is compared.
    assert (name, 1 - float(score)) == (best["class"], pytest.approx(1 - best["score"], rel=0.01, abs=1e-6))


@each_page
def test_links_resolve(page):
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if not target.startswith("https://"):
            path, _, anchor = target.partition("#")
            file = page.parent / path if path else page
            assert file.exists(), target
            assert not anchor or anchor in anchors(file), target


def test_the_readme_lists_every_page():
    assert {ROOT / path for path in re.findall(r"\]\((docs/\w+\.md)\)", prose(PAGES[0]))} == set(PAGES[1:])


@each_page
def test_commands_in_examples_parse(page):
    for arguments in filter(None, map(arguments_in, shell_lines(page))):
        main_parser().parse_args(arguments)


@each_page
def test_commands_and_flags_in_the_text_exist(page):
    """A flag belongs to the command that stands before it or, by itself, to any."""
    root = main_parser()
    for span in re.findall(r"`([^`]+)`", prose(page)):
        parser, words = root, span.split()
        if words[0] in ("demitasse", "mpirun", *root.commands.choices):
            words = words if words[0] in root.commands.choices else arguments_in(words) or []
            while parser.commands and words and words[0][0].islower():
                assert words[0] in parser.commands.choices, span
                parser = parser.commands.choices[words.pop(0)]
        elif not words[0].startswith("--"):
            continue
        assert {word.replace("_", "-") for word in words if word.startswith("--")} <= flags_of(
            parser
        ) | FLAGS_OF_LAUNCHERS, span


def test_the_manual_and_the_code_name_the_same_variables():
    def variables(files):
        return {name for file in files for name in re.findall(r"DEMITASSE_[A-Z_]+", file.read_text())}

    folders = [file.parent for file in ROOT.glob("*/__init__.py")]
    code = variables(file for folder in folders for file in folder.rglob("*.py"))
    assert code <= variables(PAGES) <= code | variables(ROOT.glob("tests/**/*.py"))


def test_the_python_page_names_all_that_is_public():
    spans = " ".join(re.findall(r"`([^`]+)`", prose(ROOT / "docs/python.md")))
    assert set(demitasse.__all__) <= set(re.findall(r"\w+", spans))
