"""Flower's simulation with one Opacus step at each site. Takes [sites, patients per step] as JSON."""

import json
import os
import sys
import time

import flwr
import torch
from torch_models import network, patients, private_step

SHAPES = [[48]]
ROUNDS, WARM_UP = 14, 2


class Site(flwr.client.NumPyClient):
    def __init__(self, batch: int) -> None:
        self.batch = batch

    def fit(self, weights, config):
        # Flower makes a client for each round. Keeping the model in the worker is its fastest use.
        kept = vars(sys.modules["torch_models"])
        if "site" not in kept:
            torch.set_num_threads(1)
            model = network(SHAPES)
            kept["site"] = model, private_step(model, patients(20_000, SHAPES), "ghost", self.batch)
        model, step = kept["site"]
        for parameter, value in zip(model.parameters(), weights, strict=True):
            parameter.data.copy_(torch.tensor(value))
        count = step()
        return [each.detach().numpy() for each in model.parameters()], count, {}


def main(sites: int, batch: int) -> None:
    finished = []

    def count(results):
        if len(results) != sites:
            raise RuntimeError("a site failed")
        finished.append((time.perf_counter(), sum(gradients for gradients, _ in results)))
        return {}

    strategy = flwr.server.strategy.FedAvg(
        fraction_evaluate=0,
        min_fit_clients=sites,
        min_available_clients=sites,
        fit_metrics_aggregation_fn=count,
        initial_parameters=flwr.common.ndarrays_to_parameters(
            [p.detach().numpy() for p in network(SHAPES).parameters()]
        ),
    )
    parts = flwr.server.ServerAppComponents(
        strategy=strategy, config=flwr.server.ServerConfig(num_rounds=ROUNDS)
    )
    flwr.simulation.run_simulation(
        server_app=flwr.server.ServerApp(server_fn=lambda context: parts),
        client_app=flwr.client.ClientApp(client_fn=lambda context: Site(batch).to_client()),
        num_supernodes=sites,
        backend_config={
            "client_resources": {"num_cpus": 1, "num_gpus": 0},
            "init_args": {"num_cpus": len(os.sched_getaffinity(0)), "include_dashboard": False},
        },
    )
    gradients = sum(each for _, each in finished[WARM_UP:])
    seconds = finished[-1][0] - finished[WARM_UP - 1][0]
    print(
        json.dumps(
            {"per_second": gradients / seconds, "mode": f"ghost mode, {batch} patients a site, no masks"}
        )
    )


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
