"""The command line. The module `flags.NAME` defines a command, and `tools.NAME` runs it."""

import argparse
import difflib
import importlib
import pkgutil
import re
from collections.abc import Iterable
from typing import Any, NoReturn

from . import flags

_GROUPS = {"convert": ("turn images, data sets and nets into other formats", "demitasse convert images photos data")}
"""The summary and an example of each first word of a two-word command, whose module is FIRST_SECOND."""


class _Parser(argparse.ArgumentParser):
    commands: "argparse._SubParsersAction[_Parser] | None" = None

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options)
        self.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
        self.set_defaults(threads=None)

    def add_command(self, name: str, summary: str) -> "_Parser":
        self.commands = self.commands or self.add_subparsers(required=True, metavar="COMMAND")
        return self.commands.add_parser(name, help=summary)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if not self.commands:
            args = self._respelled(args)
        elif args and not args[0].startswith("-") and args[0] not in self.commands.choices:
            self.error(f'there is no command "{args[0]}"{_guess(args[0], self.commands.choices)}')
        return super().parse_known_args(args, namespace)

    def _respelled(self, words: list[str]) -> list[str]:
        """Take Caffe's `-sigint_effect` for `--sigint-effect`, and refuse a flag that is unknown either way."""
        known = {flag.lstrip("-").replace("_", "-"): flag for flag in self._option_string_actions}
        passes_on = any(action.nargs == argparse.REMAINDER for action in self._actions)
        words = list(words)
        for index, word in enumerate(words):
            if word == "--" or passes_on:
                break
            if match := re.fullmatch(r"(--?([a-zA-Z][\w-]*))(=.*)?", word, re.DOTALL):
                if not (flag := known.get(name := match[2].replace("_", "-"))):
                    self.error(f"unknown flag {match[1]}{_guess('--' + name, known.values())}")
                words[index] = flag + (match[3] or "")
        return words

    def error(self, message: str) -> NoReturn:
        from ..cluster.launch import leave_to_first_rank

        leave_to_first_rank(2)
        self.exit(2, f"error: {message}\nsee: {self.prog} --help\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print("demitasse", version("demitasse"))
        except PackageNotFoundError:
            print("demitasse, from a checkout that is not installed")
        parser.exit()


def main_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="demitasse", description="Train Caffe nets on CPUs.")
    parser.epilog = flags.examples("demitasse train --net lenet", "demitasse train --help")
    groups = {"": parser}
    for module in pkgutil.iter_modules(flags.__path__):
        group, _, name = module.name.removesuffix("_").rpartition("_")  # `import_` is named around a keyword.
        if group not in groups:
            summary, example = _GROUPS[group]
            groups[group] = parser.add_command(group, summary)
            groups[group].epilog = flags.examples(example)
        definition = importlib.import_module(f".{module.name}", flags.__name__)
        command = groups[group].add_command(name, definition.SUMMARY)
        command.set_defaults(command=module.name)
        definition.define(command)
    return parser


def train_parser() -> argparse.ArgumentParser:
    from .flags import train

    parser = _Parser(prog="train")
    parser.set_defaults(command="train")
    train.define(parser)
    return parser


def _guess(word: str, known: Iterable[str]) -> str:
    return "".join(f"; did you mean {guess}?" for guess in difflib.get_close_matches(word.lower(), list(known), n=1))
