"""Sites in a simulation: merged, unlisted, absent and faulty."""

import json

import numpy as np
import pytest

from privacy import PrivacyError
from privacy.masking import maskers_for
from tests.tff_health import toys
from tff_health import api, cli
from tff_health.data.cohort import load_cohort
from tff_health.methods.processes import SiteData
from tff_health.runs.simulated_trial import run_trial
from tff_health.runtime import MapReduceRound, Simulation, values
from tff_health.runtime.simulation import SERVER, party

SEEDED = {"seeded_noise": True}
ONLY_NOISE = {"clip": 1e5, "clip_quantile": None, "rounds": 1, "model": {"hidden": [1500]}}


def step(method, result):
    return result.weights - method.network(0).initial_weights


def noise_in(method, result):
    """Of the first round's sum, in noise multipliers."""
    return (
        step(method, result).std() * 0.5 * result.statistics.patients / method.allowance(0).noise_multiplier
    )


def test_a_round_without_masks_is_the_masked_round_bit_for_bit():
    bench = toys.Bench("distributed-dp")
    method, statistics = bench.method, bench.method.survey.exact(bench.patients)
    lowered, state = method.round(statistics, 3), method.initialize(statistics, 3, seed=0)
    sites = [bench.patients[bench.patients.sites == site] for site in range(3)]
    inputs = method.encoding(statistics).inputs
    data = [values.flatten([SiteData(inputs(each), each.labels)], lowered.site_type) for each in sites]
    server, uploads = values.flatten((state,), lowered.server_type), []
    with party(SERVER, 3, "seed", 0).acting():
        broadcast = lowered.broadcast(server)
        for masker, own in zip(maskers_for("abc", "run"), data, strict=True):
            with party(masker.site, 3, "seed", 0).acting():
                uploads.append(lowered.work(own, broadcast, masker))
        masked = lowered.finish(server, uploads)
    unmasked = Simulation("abc", seed="seed").run(lowered, [state], data, round=0).result
    np.testing.assert_array_equal(masked.state.model.weights, unmasked.state.model.weights)


def test_merged_sites_give_the_same_sum_and_the_same_traffic(monkeypatch):
    parties, work = [], MapReduceRound.work
    monkeypatch.setattr(MapReduceRound, "work", lambda *arguments: parties.append(1) or work(*arguments))
    quiet = {
        "privacy": {"noise_multiplier": 0.02, "halt": False, "epsilon": 100},
        "sampling_rate": 1,
        "rounds": 1,
    }
    benches = [toys.Bench("distributed-dp", merge_sites=merge, **quiet) for merge in (True, False)]
    for bench in benches:
        monkeypatch.setattr(bench.method, "statistics_multiplier", lambda stage: 0.0)
    merged, apart = (bench.train(threads=False) for bench in benches)
    assert len(parties) == 1 + 3
    np.testing.assert_allclose(merged.weights, apart.weights, atol=1e-3)
    assert np.abs(step(benches[0].method, merged)).max() > 0.05
    for key in ("sites", "bytes_up", "bytes_down"):
        assert merged.history[0][key] == apart.history[0][key]


@pytest.mark.parametrize("change", [{}, {"merge_sites": False}, {"aggregator": "gaussian"}])
def test_without_a_stated_roster_the_noise_is_the_same_for_any_number_of_sites(change):
    config, stddevs = toys.config(**ONLY_NOISE, **change), set()
    for sizes in ({"a": 300}, {"a": 300, "alone": 1}):
        method = toys.method_of(config, sizes, is_public=False)
        result = run_trial(method.trials(None)[0], method, toys.patients(toys.table(sizes)))
        assert method.policy.may_release
        assert noise_in(method, result) == pytest.approx((20 / 19) ** 0.5, rel=0.04)
        stddevs.add(tuple(total.stddev for total in result.statistics.totals))
    assert len(stddevs) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"methods": ["fedavg-dp"]},
        {"aggregator": {"name": "gaussian", "noise": "local"}},
        {"participation": 0.9},
    ],
)
@pytest.mark.parametrize("roster", [{"sites": None}, {"drafted_sites": True}])
def test_noise_that_follows_a_roster_from_the_data_is_never_released(roster, change, tmp_path):
    config = api.load_config(toys.write(tmp_path, toys.table(), **roster, **change))
    assert "alone" in toys.method_of(config, is_public=False).policy.no_guarantee
    with pytest.raises(PrivacyError, match=r"`sites: \[NAME"):
        api.run(config, tmp_path / "run")


def test_a_drafted_roster_does_not_show_in_the_release(tmp_path):
    releases = []
    for sizes in ({"north": 200, "south": 200}, {"north": 200, "south": 200, "alone": 1}):
        rows = toys.table(sizes).astype({"hospital": object})
        rows.loc[0, "hospital"] = None
        rows.to_csv(tmp_path / "rows.csv", index=False)
        draft = tmp_path / f"{len(sizes)}.yaml"
        roles = ["--label=outcome", "--site=hospital"]
        assert cli.main(["schema", str(tmp_path / "rows.csv"), *roles, f"--out={draft}"]) == 0
        config = api.load_config(draft, ["schema.public=true", "rounds=1"])
        assert sorted(config.sites) == sorted(sizes)
        releases.append(api.fit(rows, config).release)
    assert releases[0].labels.stddev == releases[1].labels.stddev
    assert "alone" not in json.dumps(releases[1].described)


def test_the_split_does_not_follow_drafted_names(tmp_path):
    """Sites that are named after files can be renamed by one more file."""

    def keys(suffix):
        rows = toys.table()
        rows["hospital"] = rows["hospital"].astype(str) + suffix
        sites, schema = sorted(set(rows["hospital"])), {"id": None, "one_row_per_patient": True}
        config = toys.write(tmp_path, rows, schema=schema, sites=sites, drafted_sites=True)
        return load_cohort(api.load_config(config)).patients.keys

    np.testing.assert_array_equal(keys(""), keys("-2024"))


def test_rows_are_patients_only_where_the_config_says_so(tmp_path):
    def run(**schema):
        config = toys.write(tmp_path, toys.table(), schema={"id": None, **schema}, rounds=1)
        return api.run(api.load_config(config), tmp_path / "run")

    with pytest.raises(PrivacyError, match="one_row_per_patient"):
        run()
    run(one_row_per_patient=True)
    assert (
        json.loads((tmp_path / "run/release/privacy.json").read_text())["patient_is"] == "one_row_per_patient"
    )
    assert "add up" in (tmp_path / "run/release/README.md").read_text()


def test_sites_that_are_present_make_up_the_noise_of_those_that_are_absent():
    bench = toys.Bench(
        "distributed-dp", toys.table(dict.fromkeys("abcdef", 50)), participation=0.5, **ONLY_NOISE
    )
    result = bench.train()
    assert result.history[0]["sites"] == 3 and bench.method.policy.may_release
    assert noise_in(bench.method, result) == pytest.approx((3 / 2) ** 0.5, rel=0.04)


@pytest.mark.parametrize("method", ["fedavg", "distributed-dp"])
def test_a_faulty_site_scales_or_negates_its_own_update(method):
    def moved(fault):
        bench = toys.Bench(method, rounds=1, privacy=SEEDED, faulty_sites={"west": fault})
        assert not bench.method.policy.may_release
        return step(bench.method, bench.train())

    silent, tripled, negated = moved(0), moved(3), moved("negate")
    assert np.abs(negated - silent).max() > 0.005
    np.testing.assert_allclose(tripled - silent, -3 * (negated - silent), atol=1e-4)


def test_flipped_labels_are_trained_on_but_never_tested_on():
    bench = toys.Bench("fedavg", faulty_sites=dict.fromkeys(toys.SIZES, "flip"))
    result = bench.train()
    assert np.mean(result.predictions.argmax(1) == 2 - bench.patients.labels[result.rows]) > 0.8
    with pytest.raises(api.UserError, match="no site 'east'"):
        toys.Bench("fedavg", faulty_sites={"east": "flip"})
