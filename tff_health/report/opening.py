"""What a report says first: which method scored what, at which epsilon, on what data."""

from pathlib import PurePath

from tff_health.report import wording
from tff_health.report.run import Run, Values
from tff_health.report.wording import number, plural

_PROTOCOLS = {
    "hold-out": "on held-out patients",
    "k-fold": "by cross-validation",
    "leave-one-site-out": "on each site in turn, which was left out of training",
    "given": "on the table's own test rows",
}
_SYNTHETIC = "The cohort is synthetic: a pattern in it is a setting of the generator, not a clinical finding."
EXACT = (
    "This report holds exact statistics, which no privacy guarantee covers. It is for whoever holds the data."
)


def title(run: Run) -> str:
    return f"{wording.spoken(run.results.get('task', 'a').rpartition(':')[2])} task"


def answer(run: Run) -> list[str]:
    method, baseline = run.methods[run.featured], run.results.get("baseline", "")
    sentences = [f"{run.featured} reached {_scores(method)}, {_protection(method)}."]
    if baseline in run.methods and baseline != run.featured:
        other = run.methods[baseline]
        sentences.append(f"The baseline, {baseline}, reached {_scores(other)}, {_protection(other)}.")
    return [" ".join(sentences), setting(run)]


def setting(run: Run) -> str:
    data, seeds = run.data, run.results.get("seeds") or 1
    kind = "synthetic patients" if data.get("synthetic") else "patients"
    patients = f"{data['patients']:,.0f} {kind}" if data.get("patients") else kind
    names = [name for name, size in (data.get("sites") or {}).items() if size] or data.get("roster")
    sites = f" at {plural(len(names), 'site')}" if names else ""
    source = f", from {PurePath(data['source']).name}" if data.get("source") else ""
    protocol = _PROTOCOLS.get(run.results.get("protocol", ""), "on test patients")
    text = f"The data are {patients}{sites}{source}. Scores were measured {protocol}"
    text += f", and are means over {seeds} seeds." if seeds > 1 else "."
    if data.get("unlabelled"):
        text += f" Left out for want of a label: {plural(data['unlabelled'], 'more patient')}."
    return text


def warnings(run: Run) -> list[str]:
    return [
        *[_SYNTHETIC] * bool(run.data.get("synthetic")),
        *(run.data.get("caveats") or ()),
        *[EXACT] * (not run.results.get("noised")),
    ]


def _scores(method: Values) -> str:
    if method.get("accuracy") is None:
        return "the end of training but has no test scores"
    text = f"an accuracy of {number(method['accuracy'])}"
    ends = (method.get("interval") or {}).get("accuracy")
    if ends and None not in ends:
        text += f" (95% interval {number(ends[0])} to {number(ends[1])})"
    return f"{text} and a weighted F1 of {number(method.get('weighted_f1'))}"


def _protection(method: Values) -> str:
    if method.get("no_guarantee"):
        return "with no privacy guarantee"
    if method.get("epsilon") is None:
        return "without differential privacy"
    unit = (method.get("privacy") or {}).get("unit", "patient")
    return f"at epsilon {wording.significant(method['epsilon'])} per {unit}"
