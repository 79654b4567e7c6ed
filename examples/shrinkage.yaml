# The default aggregator against examples/shrinkage.py, on the same splits and initial weights.
extends: pain
methods: [distributed-dp, shrinkage]
baseline: distributed-dp
seeds: 5
explain: false
variants:
  shrinkage:
    method: distributed-dp
    aggregator: {name: "examples.shrinkage:Shrinkage", strength: 1.0}
