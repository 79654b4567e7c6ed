# Chronic-pain outcomes from the early visits: 5,000 synthetic patients at five clinics.
task: pain
privacy: {epsilon: 3.2, delta: 1.0e-5}

plans:  # the best trials of benchmarks/tuning.yaml
  distributed-dp:
    - {rounds: 250, sampling_rate: 0.2, server_optimizer: adam, server_learning_rate: 0.02, clip_quantile: 0.7, averaging: 0.2,
       gate_shrinkage: 0.0048, logit_adjustment: 0.3,
       model: &small {hidden: [16], static_units: 8, lstm_units: 16, normalization: none, gates: true}}
  fedavg-dp:
    - {rounds: 75, local_steps: 2, sampling_rate: 0.3, learning_rate: 0.1, server_optimizer: adam, server_learning_rate: 0.05,
       clip_quantile: 0.5, averaging: 0.2, gate_shrinkage: 0.016, logit_adjustment: 0.6, model: {<<: *small, hidden: []}}
  fedavg:
    - {rounds: 20, batch_size: 64, learning_rate: 0.2, server_optimizer: momentum, averaging: 0.2, gate_shrinkage: 0.2, class_weighting: 0.25,
       model: &paper {hidden: [96, 48], static_units: 64, lstm_units: 128, dropout: 0.3, gates: true}}
  centralized:
    - {rounds: 15, batch_size: 64, optimizer: momentum, learning_rate: 0.03, averaging: 0.2, gate_shrinkage: 0.2, class_weighting: 0.25, model: *paper}
  local:
    - {rounds: 30, batch_size: 64, optimizer: momentum, learning_rate: 0.05, averaging: 0.2, gate_shrinkage: 0.13, class_weighting: 0.25, model: *paper}
