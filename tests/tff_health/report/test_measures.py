"""The report's own arithmetic and wording."""

from tff_health.report import wording
from tff_health.report.sections.training import costs


def test_convergence_counts_from_the_last_excursion():
    accuracies = {10: 0.5, 20: 0.93, 30: 0.91, 40: 0.927, 50: 0.934, 60: 0.93}
    row = costs({"curve": [{"round": round, "accuracy": each} for round, each in accuracies.items()]})
    assert (row["Rounds to 90% accuracy"], row["Rounds to converge"]) == ("20", "40")


def test_numbers_have_units_and_no_false_precision():
    assert [wording.size(each) for each in (999, 219_408, 12_449_000)] == ["999 B", "219 kB", "12.4 MB"]
    assert [wording.duration(each) for each in (0.0271, 58.24, 1920, 9000)] == [
        "27 ms",
        "58 s",
        "32 min",
        "2.5 h",
    ]
    assert wording.number(-0.0001) == "0.000"
    assert wording.estimate(0.00123, [-0.004, 0.006]) == "0.0012 [-0.0040, 0.0060]"
    assert wording.estimate(1234.56) == "1,234.6"
    assert wording.epsilon({"epsilon": 1.4999, "privacy": {"unit": "site"}}) == "1.5 (per site)"


def test_a_clinical_code_is_not_reworded():
    assert [wording.spoken(each) for each in ("very_high", "pT1a", "t2")] == ["Very high", "pT1a", "t2"]
