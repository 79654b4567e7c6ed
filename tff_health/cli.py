"""The command line. Commands are imported only when they run, so that help and mistakes answer at once."""

import errno
import gc
import importlib
import importlib.util
import platform
import sys
from collections.abc import Sequence

from absl import flags

from privacy import PrivacyError
from tff_health.commands.catalogue import COMMANDS, FLAGS, define_flags
from tff_health.errors import UserError
from tff_health.strict import suggestion


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except (UserError, PrivacyError) as error:
        print(f"tff-health: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\ntff-health: stopped. The same command with --resume continues a run.", file=sys.stderr)
        return 130
    except OSError as error:
        if error.errno is None:
            raise
        where = f"{error.filename}: " if error.filename else ""
        hint = " Free some space, then add --resume." if error.errno == errno.ENOSPC else ""
        print(f"tff-health: {where}{error.strerror}.{hint}", file=sys.stderr)
        return 2


def _dispatch(arguments: list[str]) -> int:
    defined = define_flags()
    if not arguments or {"--help", "-h", "help"} & set(arguments):
        print(_help([name for name in COMMANDS if name in arguments[:2]] or list(COMMANDS)))
        return 0
    try:
        words: list[str] = defined(["tff-health", *arguments])
    except flags.Error as error:
        raise UserError(str(error)) from None
    name, *positional = words[1:] or [""]
    if name not in COMMANDS:
        raise UserError(f"unknown command '{name}'. {suggestion(name, COMMANDS)}")
    command = COMMANDS[name]
    if len(positional) != 1:
        raise UserError(f"usage: {_usage(name)}")
    if stray := [flag for flag in defined if defined[flag].present and flag not in command.flags]:
        raise UserError(f"{name} takes no --{stray[0]}. Usage: {_usage(name)}")
    if problem := installation_problem():
        raise UserError(problem)
    gc.set_threshold(50_000)  # imports and graphs make millions of objects, and few of them are garbage
    module = importlib.import_module(f"tff_health.commands.{name.replace('-', '_')}")
    return module.main(positional[0], **{flag: defined[flag].value for flag in command.flags}) or 0


def installation_problem() -> str | None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or sys.version_info[:2] != (3, 11):
        return (
            "TensorFlow Federated needs Linux on x86-64 with Python 3.11. `uv python install 3.11` "
            "gets that Python. On macOS, Windows or Arm, use a container or WSL: see docs/install.md."
        )
    if importlib.util.find_spec("tensorflow_federated") is None:
        return "one step of the installation is left: pip install --no-deps tensorflow-federated==0.87.0"
    return None


def _usage(name: str) -> str:
    return " ".join(
        ["tff-health", name, COMMANDS[name].argument, *(f"[--{flag}]" for flag in COMMANDS[name].flags)]
    )


def _help(names: list[str]) -> str:
    lines = ["Private federated learning across hospitals.", ""]
    lines += [f"  {_usage(name)}\n      {COMMANDS[name].summary}" for name in names]
    lines.append("")
    for flag in dict.fromkeys(flag for name in names for flag in COMMANDS[name].flags):
        written = f"--{flag}={FLAGS[flag].value}".rstrip("=")
        lines.append(f"  {written:<24}{FLAGS[flag].meaning}")
    return "\n".join(
        [*lines, "", "CONFIG is a YAML file or a bundled one, such as obesity, pain-loco or table."]
    )
