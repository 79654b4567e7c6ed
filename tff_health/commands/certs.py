"""Make the key and certificate of a site or coordinator."""

import argparse
import re
from pathlib import Path

from tff_health.commands.flags import add_flags
from tff_health.deployment.certificates import Identity, fingerprint
from tff_health.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    add_flags(parser, "out")
    parser.add_argument(
        "--days", type=int, default=365, metavar="N", help="how long the certificate lasts; 365 unless given"
    )


def main(name: str, *, out: str | None, days: int) -> None:
    if not re.fullmatch(r"\w[\w .+-]{0,60}", name, re.ASCII):
        raise UserError(f"'{name}' names a file, so use up to 61 letters, digits, spaces and - _ . +")
    if not 1 <= days <= 3650:
        raise UserError("--days takes a number from 1 to 3650")
    identity = Identity.create(name, days=days)
    key, certificate = identity.save(Path(out or "."), name)
    print(f"{key} stays on this machine. Only its owner can read it.")
    print(f"{certificate} goes to every other party. They confirm its SHA-256 fingerprint with you:")
    print(fingerprint(identity.certificate))
