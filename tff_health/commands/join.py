"""Take part in a run across hospitals, as a site."""

import argparse
from pathlib import Path

from privacy.account import UNLIMITED, Spend
from tff_health.commands import config_from
from tff_health.commands.flags import add_flags, path
from tff_health.deployment.certificates import Identity, Pins
from tff_health.errors import UserError
from tff_health.evaluation.closing import closing_table
from tff_health.strict import suggestion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="CONFIG")
    add_flags(parser, "data", "key", required=True)
    add_flags(parser, "out", "methods", "set", "resume")
    parser.add_argument("--site", metavar="NAME", help="this site's name in the roster")
    parser.add_argument(
        "--ledger",
        type=path,
        metavar="FILE",
        help="what these patients have spent; the site's own unless given",
    )
    parser.add_argument(
        "--budget", metavar="EPSILON,DELTA", help="what they may spend over all runs; one run's unless given"
    )
    parser.add_argument("--not_private", action="store_true", help="agree to a method that has no guarantee")


def main(
    source: str,
    *,
    site: str | None,
    data: str,
    key: str,
    ledger: str | None,
    budget: str | None,
    out: str | None,
    methods: list[str] | None,
    set: list[str],
    resume: bool,
    not_private: bool,
) -> None:
    config, table = config_from(source, set, data, methods), Path(data).resolve()
    pins, limit = Pins.load(config, Path(source).parent), _limit(budget) if budget else None
    if not site or site not in pins.sites:
        raise UserError(f"--site must name a site of the config. {suggestion(site or '', pins.sites)}")
    identity = Identity.load(Path(key), pins.sites[site], of=site)

    from tff_health.deployment import folders
    from tff_health.runs import format_1

    flags = {
        "site": site,
        "key": key,
        "data": data,
        "ledger": ledger,
        "budget": budget,
        "not_private": not_private,
    }
    command = folders.command_for(["join", source], flags | {"methods": ",".join(methods or ()), "set": set})
    name = f"{Path(source).stem}-site-{list(pins.sites).index(site) + 1}"
    folder = folders.chosen(name, out, resume=resume, continuing=command)
    if format_1.is_in(folder):
        print(folders.earlier_summary(folder))
        return

    from tff_health.deployment.joining import join
    from tff_health.deployment.terms import Terms

    results = join(
        config,
        Terms(config, pins),
        identity,
        folder,
        name=site,
        data=table,
        ledger=Path(ledger) if ledger else None,
        budget=limit,
        not_private=not_private,
        resume=resume,
    )
    print(closing_table(results, folder) if results else f"No test patients here. The model is in {folder}")


def _limit(text: str) -> Spend:
    if text == "unlimited":
        return UNLIMITED
    try:
        epsilon, delta = map(float, text.split(","))
    except ValueError:
        epsilon = delta = 0
    if not (epsilon > 0 and 0 < delta < 1):
        raise UserError(f"--budget takes EPSILON,DELTA, such as 6.4,2e-5, or `unlimited`, not '{text}'")
    return Spend(epsilon, delta)
