"""What attacks on the trained models achieved."""

from tff_health.report.parts import Section, Table
from tff_health.report.run import Values
from tff_health.report.wording import listed, number, percent, significant, spoken


def section(audit: Values) -> Section:
    methods = audit.get("methods") or {}
    return Section("Audit", [_canaries(methods), _attacks(methods)])


def failures(audit: Values) -> list[str]:
    return [
        f"{name} FAILS its audit: {why}."
        for name, each in (audit.get("methods") or {}).items()
        for why in each.get("contradictions") or ()
    ]


def answer(audit: Values) -> list[str]:
    stood = [
        name
        for name, each in audit["methods"].items()
        if each.get("claimed_epsilon") and each.get("canary") and not each.get("contradictions")
    ]
    return [f"Nothing contradicts the epsilon of {listed(stood)}. That is no proof of it."] if stood else []


def _canaries(methods: Values) -> Table:
    rows = [
        {
            "Method": name,
            "Claimed epsilon": significant(each["claimed_epsilon"])
            if each.get("claimed_epsilon")
            else "none",
            "Measured lower bound": number(canary["epsilon_lower_bound"], 2),
            "Confidence": percent(canary["confidence"], 0),
            "Claim refuted": _refuted(each),
        }
        for name, each in methods.items()
        if (canary := each.get("canary"))
    ]
    note = "A lower bound above the claim is one way to refute it. One below the claim does not prove it."
    return Table("audit-canaries", "Epsilon as measured with planted patients", rows, note)


def _refuted(method: Values) -> str:
    if not method.get("claimed_epsilon"):
        return "no claim"
    return "YES" if method.get("contradictions") else "no"


def _attacks(methods: Values) -> Table:
    rows = [
        {
            "Method": name,
            "Attack": spoken(attack),
            "Accuracy": percent(scores.get("accuracy")),
            "AUC": number(scores.get("auc")),
            "Found at 0.1% false alarms": percent(scores.get("tpr_at_0.1%_fpr"), 2),
            "Found at 1% false alarms": percent(scores.get("tpr_at_1%_fpr")),
        }
        for name, each in methods.items()
        for attack, scores in (each.get("attacks") or {}).items()
        if scores
    ]
    note = (
        "An attack guesses whether a patient was trained on. Chance gives an accuracy of 50% and an AUC of "
        "0.5, and finds the same share of training patients as it raises false alarms."
    )
    return Table("audit-attacks", "Membership inference", rows, note, labels=2)
