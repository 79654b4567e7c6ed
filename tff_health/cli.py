"""The command line: each module of `commands` that has a `main` is a command."""

import atexit
import errno
import gc
import importlib
import importlib.util
import io
import os
import pkgutil
import platform
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

from absl.flags import argparse_flags

from privacy import PrivacyError
from tff_health import commands
from tff_health.errors import UserError
from tff_health.strict import suggestion


class _Parser(argparse_flags.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords | {"inherited_absl_flags": None, "allow_abbrev": False})

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # as in every file: a locale may lack a column's letters
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
        return status
    except (UserError, PrivacyError) as error:
        print(f"tff-health: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\ntff-health: stopped. The same command with --resume continues a run.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        return 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno is None:
            raise
        where = f"{error.filename}: " if error.filename else ""
        hint = " Free some space, then add --resume." if error.errno == errno.ENOSPC else ""
        print(f"tff-health: {where}{error.strerror}.{hint}", file=sys.stderr)
        return 2


def installation_problem() -> str | None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or sys.version_info[:2] != (3, 11):
        return (
            "TensorFlow Federated needs Linux on x86-64 with Python 3.11. `uv python install 3.11` "
            "gets that Python. On macOS, Windows or Arm, use a container or WSL: see docs/install.md."
        )
    if importlib.util.find_spec("tensorflow_federated") is None:
        return "one step of the installation is left: pip install --no-deps tensorflow-federated==0.87.0"
    return None


def _dispatch(arguments: list[str]) -> int:
    modules = _commands()
    if arguments[:1] in ([], ["help"]):
        arguments = [*arguments[1:], "--help"]
    if arguments[0] not in modules and not arguments[0].startswith("-"):
        raise UserError(f"unknown command '{arguments[0]}'. {suggestion(arguments[0], modules)}")
    try:
        given = vars(_parser(modules).parse_args(arguments))
    except SystemExit:  # it has printed the help
        return 0
    if problem := installation_problem():
        raise UserError(problem)
    gc.set_threshold(50_000)  # imports and graphs make millions of objects, and few of them are garbage
    atexit.register(gc.freeze)  # or Python spends a second on them as it exits
    return modules[given.pop("command")].main(**given) or 0


def _commands() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(commands.__path__))
    modules = {
        name.replace("_", "-"): importlib.import_module(f"{commands.__name__}.{name}") for name in names
    }
    return {name: module for name, module in modules.items() if hasattr(module, "main")}


def _parser(modules: dict[str, ModuleType]) -> _Parser:
    parser = _Parser(
        prog="tff-health",
        description="Private federated learning across hospitals.",
        epilog="CONFIG is a YAML file or a bundled one, such as obesity, pain-loco or table.",
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in modules.items():
        module.add_arguments(subparsers.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser
