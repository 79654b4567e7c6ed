"""What a run prints when it ends."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

_GUESSING = "(guessing)"


def closing_table(results: Mapping[str, Any], folder: Path) -> str:
    methods, scores = results["methods"], results["scores"]
    rows = {**methods, **{f"{name} (rule)": row for name, row in results["rules"].items()}}
    rows |= {_GUESSING: results["guessing"]} if results["guessing"] else {}
    lead = [key for key, score in scores.items() if score["lead"]]
    ranking = [key for key in lead if key == lead[0] or scores[key]["better"] == "higher"]

    def columns(keys: Sequence[str]) -> dict[str, dict[str, str]]:
        return {scores[key]["title"]: {name: _score(row, key) for name, row in rows.items()} for key in keys}

    trained = {
        name: row["train_seconds"] for name, row in methods.items() if row["train_seconds"] is not None
    }
    costs = {
        "Epsilon": {name: epsilon_text(row, "{:.2f}".format) or "none" for name, row in methods.items()},
        "Training": {name: f"{seconds:.1f} s" for name, seconds in trained.items()},
    }
    doubts = [
        f"{name} has no guarantee: {row['no_guarantee']}."
        for name, row in methods.items()
        if row["no_guarantee"]
    ]
    blocks = [
        [("WARNING: " if each["serious"] else "Note: ") + each["text"] for each in results["alerts"]],
        _table(list(rows), columns(ranking) | costs),
        _table(list(rows), columns([key for key in lead if key not in ranking])),
        [*_spread(results), *results["notes"], *doubts, *results["data"]["caveats"]],
        _places(results, folder),
    ]
    return "\n" + "\n\n".join("\n".join(lines) for lines in blocks if lines)


def epsilon_text(row: Mapping[str, Any], shown: Callable[[float], str]) -> str | None:
    """Of a row of the results, if it has one."""
    nominal = row.get("nominal_epsilon") is not None
    epsilon, unit = (
        row.get("nominal_epsilon" if nominal else "epsilon"),
        (row.get("privacy") or {}).get("unit"),
    )
    return None if epsilon is None else qualified(shown(epsilon), nominal=nominal, unit=unit)


def qualified(epsilon: str, *, nominal: bool, unit: str | None) -> str:
    """Only a patient's guarantee is shown as a bare number."""
    if nominal:
        return f"{epsilon} (nominal)"
    return f"{epsilon} (per site)" if unit == "site" else epsilon


def aligned(columns: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a table, for a terminal."""
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]


def _score(row: Mapping[str, Any], key: str) -> str:
    value = row.get(key)
    if value is None:
        return "-"
    digits = 0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 3
    text = f"{value:z,.{digits}f}"
    if row.get("interval_covers") == "noise":
        low, high = row["interval"][key]
        return f"{text} [{low:z,.{digits}f}, {high:z,.{digits}f}]"
    spread = row.get("sd", {}).get(key)
    return text if spread is None else f"{text} ({spread:,.{digits}f})"


def _table(names: Sequence[str], columns: Mapping[str, Mapping[str, str]]) -> list[str]:
    filled = {title: cells for title, cells in columns.items() if cells}
    cells = [
        ["", *names],
        *([title, *(each.get(name, "") for name in names)] for title, each in filled.items()),
    ]
    return aligned(cells) if filled else []


def _spread(results: Mapping[str, Any]) -> list[str]:
    seeds, trainings = results["seeds"], results["methods"][results["featured"]]["trainings"]
    if trainings == 1:
        return []
    over = (
        f"{seeds} seeds"
        if trainings == seeds
        else f"{trainings} folds of {seeds} seed{'s' if seeds > 1 else ''}"
    )
    return [f"Brackets hold the standard deviation over {over}."]


def _places(results: Mapping[str, Any], folder: Path) -> list[str]:
    files = {
        "release": f"the {results['release']} model: the only part to share",
        "report.html": "tables and figures" + ("" if results["noised"] else ", for whoever holds the data"),
        "results.json": "noised metrics"
        if results["noised"]
        else "exact metrics, for whoever holds the data",
        "tensorboard": "curves: `make tensorboard`",
    }
    width = len(str(folder / "results.json")) + 2
    return [
        f"{folder / name!s:<{width}}{meaning}" for name, meaning in files.items() if (folder / name).exists()
    ]
