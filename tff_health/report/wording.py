"""Names and numbers as a reader sees them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tff_health.evaluation.closing import epsilon_text

ABSENT = "\N{EN DASH}"
Ends = Sequence[float | None] | None  # of an interval
_TIME_UNITS = ((1, 1e-3, "ms"), (120, 1, "s"), (5400, 60, "min"), (np.inf, 3600, "h"))


def number(value: float | None, digits: int = 3) -> str:
    return ABSENT if value is None else f"{value:z,.{digits}f}"


def significant(value: float | None, digits: int = 3) -> str:
    if value is None:
        return ABSENT
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 1000 else np.format_float_positional(rounded, trim="-")


def percent(share: float | None, digits: int = 1) -> str:
    return ABSENT if share is None else f"{share:.{digits}%}"


def count_and_share(count: float, total: float) -> str:
    return f"{count:,.0f} ({count / total:.1%})" if total else ABSENT


def plus_minus(mean: float | None, spread: float | None, digits: int = 3) -> str:
    return number(mean, digits) + ("" if None in (mean, spread) else f" ± {number(spread, digits)}")


def interval(ends: Ends, digits: int = 3) -> str:
    return f"[{number(ends[0], digits)}, {number(ends[1], digits)}]" if ends and None not in ends else ABSENT


def estimate(value: float | None, ends: Ends = None, *, signed: bool = False) -> str:
    """A value and its interval, with decimals that suit their size."""
    if value is None:
        return ABSENT
    digits = _digits(value, ends)
    text = f"{value:+z,.{digits}f}" if signed else number(value, digits)
    return f"{text} {interval(ends, digits)}".removesuffix(f" {ABSENT}")


def estimate_in_words(value: float, ends: Ends = None, *, signed: bool = False) -> str:
    text = estimate(value, ends, signed=signed)
    return re.sub(r"\[(.*), (.*)\]", r"(95% interval \1 to \2)", text)


def _digits(value: float, ends: Ends) -> int:
    largest = max(abs(each or 0) for each in (value, *(ends or ())))
    return 1 if largest >= 100 else 4 if 0 < largest < 0.01 else 3


def ends_of(scored: Mapping[str, Any], score: str) -> Ends:
    return (scored.get("interval") or {}).get(score)


def with_interval(scored: Mapping[str, Any], score: str) -> str:
    return estimate(scored.get(score), ends_of(scored, score))


def with_sd(method: Mapping[str, Any], score: str) -> str:
    return plus_minus(method.get(score), (method.get("sd") or {}).get(score))


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p)


def size(count: float | None) -> str:
    """Of bytes, in powers of 1,000."""
    if count is None:
        return ABSENT
    power = min((len(f"{count:.0f}") - 1) // 3, 4)
    return f"{significant(count / 1000**power)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ABSENT
    scale, unit = next((scale, unit) for below, scale, unit in _TIME_UNITS if seconds < below)
    return f"{significant(seconds / scale, 2)} {unit}"


def epsilon(method: Mapping[str, Any]) -> str:
    return epsilon_text(method, significant) or ("unknown" if method.get("no_guarantee") else "not private")


def spoken(name: str) -> str:
    """A class or category, such as `very_high`, as words. Any other name, such as `pT1a`, stays as it is."""
    return name.replace("_", " ").capitalize() if re.fullmatch(r"[a-z][a-z_ ]*", name) else name


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def in_sentence(title: str) -> str:
    """A score's title, without its capital unless that belongs to a name or an abbreviation."""
    is_name = not title[1:2].islower() or title.startswith(("Brier", "Cohen"))
    return title if is_name else title[0].lower() + title[1:]


def listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def with_unit(title: str, unit: str | None) -> str:
    return f"{title} ({unit})" if unit else title
