"""The `bayes-transfer` command's arguments. Nothing heavy is imported until they have parsed."""

import argparse
import importlib
import json
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

PROGRAM = "bayes-transfer"
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. An error is one line on standard error."""
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            getattr(importlib.import_module("bayes_transfer.commands"), options.command)(options)
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if options.traceback:
            raise
        _say("error", str(error) or type(error).__name__)
        return 1
    return 0


def _say(kind: str, message: object) -> None:
    print(f"{PROGRAM}: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say("error", f"{message}. See {self.prog} --help.")
        sys.exit(2)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(PROGRAM, description="Borrow from other places' data, and know if it helps.")
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="fit the headline models to real data")
    demo.add_argument(
        "--output",
        type=Path,
        default="demo-output",
        metavar="FOLDER",
        help="where to save the plots (default: %(default)s)",
    )

    commands.add_parser("models", help="list the models")

    fit = commands.add_parser("fit", help="fit a model to a file, and say whether to borrow")
    add = fit.add_argument
    add("--outcome", required=True, metavar="COL", help="what to predict; empty if unlabelled")
    add("--domain", required=True, metavar="COL", help="where each row is from")
    add("--target", required=True, metavar="VALUE", help="the domain to predict")
    add("--features", type=_names, metavar="A,B", help="the columns to use (default: the rest)")
    add("--categorical", type=_names, default=[], metavar="A,B", help="columns that hold codes")
    add("--save", type=Path, metavar="MODEL", help="write the fitted model here")
    add("--report", type=Path, metavar="HTML", help="compare with baselines, and write a page")
    add("--time", metavar="COL", help="hold out the report's rows in this order")
    add("--model", metavar="NAME", help="a class from the list (default: the first that suits)")
    add(
        "--option",
        type=_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option of the model, such as family=poisson; may be repeated",
    )
    add("--seed", type=int, default=0, help="the random seed (default: %(default)s)")

    predict = commands.add_parser("predict", help="write a saved model's predictions as CSV")
    add = predict.add_argument
    add("model", type=Path, metavar="MODEL", help="a file from fit --save")
    add("--keep", type=_names, default=[], metavar="A,B", help="columns to copy to the output")
    add("--prob", type=float, default=0.9, help="an interval's probability (default: %(default)s)")

    for add in (fit.add_argument, predict.add_argument):
        add("file", type=Path, metavar="FILE", help="CSV, Excel or Parquet")
        add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
        add("--encoding", default="utf-8-sig", help="of a CSV (default: UTF-8)")
    return parser


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
