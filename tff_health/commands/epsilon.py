"""Say what a run would spend, without reading patients."""

import argparse

from tff_health.commands import config_from
from tff_health.commands.flags import add_flags
from tff_health.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="CONFIG")
    add_flags(parser, "methods", "set")


def main(source: str, *, methods: list[str] | None, set: list[str]) -> None:
    config = config_from(source, set, methods=methods)

    from tff_health.data.cohort import public_sizes, task_for
    from tff_health.methods import registry
    from tff_health.methods.method import Roster
    from tff_health.release.statement import describe
    from tff_health.runs.variants import methods_for

    task = task_for(config)
    stated = config.sites or (config.network and config.network.sites) or task.public_roster(None)
    is_public = bool(config.network or (stated and not config.drafted_sites))
    # The number of sites changes each one's share of the noise, but not epsilon.
    roster = Roster(list(stated or ("one", "another")), is_public, public_sizes(config, task))
    private = {name: each for name, each in methods_for(config, task, roster).items() if each.budget}
    if not private:
        raise UserError("none of the methods is private, so there is no epsilon")
    print("\n".join(line for method in private.values() for line in describe(method)))
    headline = private[registry.released(config) or next(iter(private))]
    if headline.budget and not headline.policy.no_epsilon:
        print(f"epsilon={headline.budget.total.epsilon:.4f}")
