"""The commands and their flags."""

from typing import NamedTuple

from absl import flags


class Command(NamedTuple):
    argument: str
    flags: tuple[str, ...]
    summary: str


class Flag(NamedTuple):
    kind: str  # as in absl's DEFINE_kind
    value: str
    meaning: str


_RUN = ("data", "out", "methods", "set", "resume")
COMMANDS = {
    "run": Command("CONFIG", (*_RUN, "ray"), "train and score the methods of a config"),
    "sweep": Command("CONFIG", ("grid", *_RUN, "ray"), "run a config at each point of a grid"),
    "epsilon": Command("CONFIG", ("methods", "set"), "what a run would spend; reads no patients"),
    "predict": Command(
        "RELEASE", ("data", "out", "explain", "trust"), "class probabilities for each patient"
    ),
    "report": Command("DIR", ("trust",), "write the report of a run or sweep again, without training"),
    "data": Command("TASK", ("out", "set"), "write a synthetic cohort, which is also a template"),
    "schema": Command("FILE", ("out",), "draft a config for a table"),
    "check": Command("CONFIG", ("data", "set"), "describe a table and list its problems, without training"),
    "check-aggregator": Command("NAME", ("set",), "test an aggregator against what it declares"),
    "audit": Command(
        "CONFIG", ("data", "out", "methods", "set"), "attack a config's methods, to test their epsilon"
    ),
    "certs": Command("NAME", ("out", "days"), "make the key and certificate of a site or coordinator"),
    "serve": Command(
        "CONFIG", ("key", "out", "methods", "set", "resume"), "coordinate a run across hospitals"
    ),
    "join": Command(
        "CONFIG",
        ("site", "data", "key", "ledger", "budget", "out", "methods", "set", "resume", "not_private"),
        "take part in one as a site",
    ),
}

FLAGS = {
    "data": Flag("string", "PATH", "a table, or a folder of them"),
    "out": Flag("string", "PATH", "where to write"),
    "methods": Flag("list", "A,B", "only these methods or variants"),
    "set": Flag("multi_string", "KEY=VALUE", "change a key, such as privacy.epsilon=3"),
    "resume": Flag("bool", "", "continue an unfinished run"),
    "ray": Flag("string", "local|ADDRESS", "spread the trials over a Ray cluster"),
    "grid": Flag("multi_string", "KEY=A,B", "a key and its values, such as mu=0,0.01,0.1"),
    "explain": Flag("bool", "", "add each patient's main reasons"),
    "trust": Flag("list", "MODULE:NAME", "your own task or layers, which a release may then load"),
    "site": Flag("string", "NAME", "this site's name in the roster"),
    "key": Flag("string", "FILE", "this party's private key"),
    "days": Flag("integer", "N", "how long the certificate lasts; 365 unless given"),
    "ledger": Flag("string", "FILE", "what these patients have spent; beside the data unless given"),
    "budget": Flag("string", "EPSILON,DELTA", "what they may spend over all runs; one run's unless given"),
    "not_private": Flag("bool", "", "agree to a method that has no guarantee"),
}


def define_flags() -> flags.FlagValues:
    defined = flags.FlagValues()
    defined.set_gnu_getopt(True)
    for name, flag in FLAGS.items():
        default = {"multi_string": [], "bool": False}.get(flag.kind)
        getattr(flags, f"DEFINE_{flag.kind}")(name, default, flag.meaning, flag_values=defined)
    return defined
