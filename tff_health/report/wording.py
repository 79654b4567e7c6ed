"""Names and numbers as a reader sees them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

ABSENT = "\N{EN DASH}"
SCORES = {
    "accuracy": "Accuracy",
    "weighted_f1": "Weighted F1",
    "macro_auc": "Macro AUC",
    "kappa": "Cohen's kappa",
}
METHODS = {
    "distributed-dp": "Federated; each site adds a share of the noise under the secure sum",
    "fedavg-dp": "Federated averaging; each site adds the full noise",
    "fedprox-dp": "FedProx; each site adds the full noise",
    "site-dp": "Federated averaging; the server adds noise that hides a whole site",
    "fedavg": "Federated averaging",
    "fedprox": "FedProx",
    "centralized": "One network on the pooled data",
    "local": "Each site trains alone",
    "logistic": "Logistic regression on the pooled data",
}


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


def interval(ends: Sequence[float | None] | None, digits: int = 3) -> str:
    return f"[{number(ends[0], digits)}, {number(ends[1], digits)}]" if ends and None not in ends else ABSENT


def with_interval(method: Mapping[str, Any], score: str) -> str:
    ends = interval((method.get("interval") or {}).get(score))
    return f"{number(method.get(score))} {ends}".removesuffix(f" {ABSENT}")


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
    scale, unit = (1e-3, "ms") if seconds < 1 else (1, "s") if seconds < 120 else (60, "min")
    return f"{significant(seconds / scale, 2)} {unit}"


def epsilon(method: Mapping[str, Any]) -> str:
    if method.get("nominal_epsilon") is not None:
        return f"{significant(method['nominal_epsilon'])} (nominal)"
    if method.get("epsilon") is None:
        return "unknown" if method.get("no_guarantee") else "not private"
    per_site = (method.get("privacy") or {}).get("unit") == "site"
    return significant(method["epsilon"]) + " (per site)" * per_site


def spoken(name: str) -> str:
    """A class or category, such as `very_high`, as words. Any other name, such as `pT1a`, stays as it is."""
    return name.replace("_", " ").capitalize() if re.fullmatch(r"[a-z][a-z_ ]*", name) else name


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
