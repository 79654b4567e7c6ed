"""Whole runs, in which every party is honest."""

import json
import shutil

import numpy as np
import pytest
from sklearn import metrics

from privacy import PrivacyError
from privacy.ledger import read
from tff_health.data.cohort import load_cohort
from tff_health.deployment import joining, outputs, wire
from tff_health.deployment.coordinator import serve
from tff_health.deployment.federation import Federation
from tff_health.deployment.local import Local, own_cohort
from tff_health.errors import UserError
from tff_health.methods.result import TrialResult
from tff_health.runs.simulated_trial import run_trial
from tff_health.runtime import Simulation, rounds, values

SEEDED = "privacy.seeded_noise=true"
SCAFFOLD = ("methods=[scaffold-dp]", SEEDED, "network.minimum_sites=3")
write_model = outputs.write_model


def coordinate(stage, *changes, **options):
    consortium = stage.consortium
    parts = consortium.config(*changes), consortium.terms(*changes), consortium.identities["coordinator"]
    return serve(*parts, stage.folder / "coordinator", **options)


def run(stage, *changes, **options):
    sites = [stage.join(name, *changes, **options) for name in "ABC"]
    results = coordinate(stage, *changes)
    assert [site.result() for site in sites] == [None] * 3
    return results


def simulate(stage, *changes):
    config = stage.consortium.config(*changes, f"data={stage.consortium.folder / 'pooled.csv'}")
    terms, patients = stage.consortium.terms(*changes), load_cohort(config).patients
    result = run_trial(terms.trial, terms.method, patients)
    return result, patients.labels[result.rows]


def assert_model_of_the_simulation(stage, *changes, within=0):
    simulated, method = simulate(stage, *changes)[0], stage.consortium.terms(*changes).method
    for name in "ABC":
        stage.sites[name].result()
        weights = TrialResult.load(stage.folder / name / "result.npz", method).weights
        assert np.abs(weights - simulated.weights).max() <= within


def training_data(stage, name):
    terms, ledger = stage.terms, read(stage.folder / f"{name}.ledger")
    cohort = own_cohort(terms, name, stage.consortium.folder / f"{name}.csv")
    local = Local(terms, cohort, terms.statistics(stage.federation.totals))
    own = [entry["values"] for entry in ledger if "values" in entry]
    return values.flatten([local.training_data(own)], stage.lowered.site_type)


def sums_of(stage, name):
    return [entry for entry in read(stage.folder / name / "sent.jsonl") if entry["kind"] == "sum"]


def test_seeded_noise_gives_the_model_of_the_simulation(stage, monkeypatch, capsys):
    monkeypatch.setattr(outputs, "write_model", write_model)
    results = run(stage, SEEDED, not_private=True)

    assert_model_of_the_simulation(stage, SEEDED)
    assert results["methods"]["distributed-dp"]["epsilon"] is None
    assert not (stage.folder / "coordinator" / "release").exists()
    said = capsys.readouterr().out
    assert said.count(", epsilon ") == said.count(" (nominal).") > 0


@pytest.mark.parametrize("has_answered", [False, True])
def test_so_does_scaffold_after_a_site_dies_in_mid_round(stage, monkeypatch, has_answered):
    answer, deaths = joining._answer, []

    def dying(site, *rest):
        if site.name != "B" or deaths or wire.decode(rest[-1])[0] != wire.Work(round=11, after=10):
            return answer(site, *rest)
        deaths.append(has_answered and answer(site, *rest))
        with (stage.folder / "B" / "sent.jsonl").open("a") as log:
            log.write('{"cut off')
        raise SystemExit

    monkeypatch.setattr(joining, "_answer", dying)
    for name in "ABC":
        stage.join(name, *SCAFFOLD, not_private=True)
    stage.sites["B"].add_done_callback(lambda _: stage.join("B", *SCAFFOLD, not_private=True))
    results = coordinate(stage, *SCAFFOLD)

    assert deaths and results["methods"]["scaffold-dp"]["lost_rounds"] == 0
    assert_model_of_the_simulation(stage, *SCAFFOLD)
    assert not (stage.folder / "B" / "checkpoints").exists()


def test_so_does_scaffold_after_the_coordinator_goes_back_to_an_older_checkpoint(stage, monkeypatch):
    """Without privacy, the rounds after the checkpoint run again."""
    changes, folder, honest = ("methods=[scaffold]",), stage.folder / "coordinator", Federation.run

    def crashing(federation, purpose, *arguments, round, **options):
        if (purpose, round) == ("training", 10):
            shutil.copy(folder / "checkpoint.npz", stage.folder)
        if (purpose, round) == ("training", 13):
            raise SystemExit
        return honest(federation, purpose, *arguments, round=round, **options)

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(rounds, "_CHECKPOINT_SECONDS", 0)
        patched.setattr(Federation, "run", crashing)
        run(stage, *changes, not_private=True)
    shutil.copy(stage.folder / "checkpoint.npz", folder)
    scores = coordinate(stage, *changes, resume=True)["methods"]["scaffold"]
    assert_model_of_the_simulation(stage, *changes, within=1e-6)  # the secure sum rounds exact statistics

    simulated, labels = simulate(stage, *changes)
    exact = metrics.confusion_matrix(labels, simulated.predictions.argmax(1))
    assert np.allclose(scores["confusion"], exact, atol=1e-3) and scores["interval_covers"] is None


def test_what_a_site_kept_in_a_lost_round_does_not_count(stage):
    stage.begin(*SCAFFOLD, not_private=True)
    first = stage.train(8)
    stage.train(9, first.result.state, site_state=first.site_state)  # its result is thrown away
    third = stage.train(10, first.result.state, site_state=first.site_state)

    simulation = Simulation("ABC", seed=stage.terms.seed, threads=False)
    data = [training_data(stage, name) for name in "ABC"]
    simulated = simulation.run(stage.lowered, [stage.state], data, round=8)
    simulated = simulation.run(
        stage.lowered, [simulated.result.state], data, round=10, site_state=simulated.site_state
    )
    assert np.array_equal(third.result.state.model.weights, simulated.result.state.model.weights)

    shutil.rmtree(stage.folder / "A" / "checkpoints")
    with pytest.raises(rounds.RoundLost):
        stage.train(11, site_state=third.site_state)
    assert "lacks this site's state" in stage.error("A")


def test_a_narrow_sum_crosses_the_wire_in_16_bits(stage):
    changes = ("aggregator=skellam", SEEDED)
    results = run(stage, *changes, not_private=True)

    entries = results["methods"]["distributed-dp"]["parameters"] + 1  # the clip's count
    sizes = {entry["bytes"] for entry in sums_of(stage, "A") if entry["purpose"] == "training"}
    assert all(0 < size - 2 * entries < 150 for size in sizes) and entries > 100  # and a header
    assert_model_of_the_simulation(stage, *changes)


def test_a_private_run_leaves_the_coordinator_nothing_exact(stage, monkeypatch):
    monkeypatch.setattr(outputs, "write_model", write_model)
    # Enough patients for the noised number of them to stay above zero.
    results, folder = run(stage, "validation_fraction=0.4"), stage.folder / "coordinator"

    confusion = np.array(results["methods"]["distributed-dp"]["confusion"])
    assert results["noised"] and np.abs(confusion - confusion.round()).max() > 0.1
    assert json.loads((folder / "provenance.json").read_text())["data_sha256"] is None
    assert "patients' records" in (folder / "release" / "README.md").read_text()
    purposes = [entry["purpose"] for entry in sums_of(stage, "A")]
    assert purposes == ["statistics", "statistics", *(["training"] * 3 + ["validation"]) * 2, "test"]


def test_resuming_a_finished_run_only_hands_out_its_model(stage, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as interrupted, pytest.raises(KeyboardInterrupt):
        interrupted.setattr(Federation, "deliver", interrupt)
        run(stage)
    folder = stage.folder / "coordinator"
    before = (folder / "results.json").read_text(), sums_of(stage, "A")

    coordinate(stage, resume=True)
    assert all((stage.folder / name / "result.npz").exists() for name in "ABC")
    assert ((folder / "results.json").read_text(), sums_of(stage, "A")) == before


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("methods=[fedavg]", "adds no noise"),
        ("methods=[site-dp]", "before they are noised"),
        ("aggregator={name: gaussian, noise: server}", "before they are noised"),
        (SEEDED, "seeded noise"),
        ("scaling=local", "outside the budget"),
    ],
)
def test_a_run_without_a_guarantee_needs_each_sites_consent(stage, change, reason):
    assert isinstance(stage.join("A", change).exception(), PrivacyError)
    assert reason in stage.error("A") and "--not_private" in stage.error("A")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("methods=[distributed-dp, fedavg]", "one model"),
        ("seeds=2", "one model"),
        ("methods=[centralized]", "not federated"),
        ("protocol=k-fold", "one split"),
        ("stratify=true", "one split"),
        ("participation=0.5", "for simulations"),
        ("faulty_sites={A: flip}", "for simulations"),
        ("clip=1.0e-20", "accepts a clip"),
        ("sites=[A, B, D]", "the same sites"),
        ("privacy.colluders=3", "needs 4 sites"),
    ],
)
def test_a_config_that_cannot_run_across_sites_is_refused(consortium, change, reason):
    with pytest.raises((UserError, PrivacyError), match=reason):
        consortium.terms(change)
