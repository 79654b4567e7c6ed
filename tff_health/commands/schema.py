"""Draft a config for a table."""

import argparse
from pathlib import Path

from tff_health.commands.flags import add_flags
from tff_health.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_flags(parser, "out")
    for name in ("label", "site", "id"):
        parser.add_argument(f"--{name}", metavar="COLUMN", help=f"the {name}'s column, in place of a guess")
    parser.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    parser.add_argument("--member", metavar="NAME", help="the table in a zip archive")
    parser.add_argument("--encoding", metavar="NAME", help="of the text, such as cp1251")


def main(file: str, *, out: str | None, **given: str | None) -> None:
    if not out:
        print(checked_draft(Path(file), **given), end="")
        return

    from tff_health import storage
    from tff_health.runs.run_folder import refuse_inside_release

    target = Path(out)
    if target.exists():
        raise UserError(f"{out} exists, and a draft overwrites nothing")
    refuse_inside_release(target)
    draft = checked_draft(Path(file), **given)
    target.parent.mkdir(parents=True, exist_ok=True)
    storage.write_text(target, draft)


def checked_draft(path: Path, **given: str | None) -> str:
    """A draft that ends with what `check` would still ask for."""
    from tff_health.config.loading import load_config, parse_yaml
    from tff_health.data.cohort import load_cohort
    from tff_health.data.tables.drafting import commented, draft_schema

    draft = draft_schema(path, **given)
    try:
        load_cohort(load_config(parse_yaml(draft, "the draft") | {"data": str(path)}))
    except UserError as error:
        problems = [line for problem in str(error).splitlines() for line in commented(problem)]
        return "\n".join([draft, "# Still needed before this passes `check`:", *problems, ""])
    return draft
