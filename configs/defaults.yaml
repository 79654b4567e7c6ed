# What every config starts from. Each method has a plan for small and for large cohorts:
# the best trials of `table` and `large` in benchmarks/tuning.yaml.
methods: [distributed-dp, fedavg-dp, fedavg, centralized, local, logistic]
baseline: centralized

plans:
  distributed-dp:
    - {rounds: 100, sampling_rate: 0.25, server_optimizer: adam, server_learning_rate: 0.02, clip_quantile: 0.7, averaging: 0.5,
       gate_shrinkage: 0.005,
       model: &small {hidden: [16], activation: tanh, normalization: none, gates: true, static_units: 8, lstm_units: 16}}
    - {from_patients: 30000, rounds: 400, sampling_rate: 0.05, server_optimizer: adam, server_learning_rate: 0.02, clip_quantile: 0.7,
       averaging: 0.2, gate_shrinkage: 0.0025,  # between its neighbours, and not tuned
       model: &large {<<: *small, hidden: [16, 16], soft_steps: 32, static_units: 32, lstm_units: 32}}
    - {from_patients: 200000, rounds: 1000, sampling_rate: 0.005, server_optimizer: adam, server_learning_rate: 0.02, decay: true,
       clip_quantile: 0.95, averaging: 0.05, model: *large}

  fedavg-dp:
    - {rounds: 50, local_steps: 2, sampling_rate: 0.5, server_optimizer: adam, server_learning_rate: 0.025, clip_quantile: 0.7,
       averaging: 0.5, gate_shrinkage: 0.008, model: *small}
    - {from_patients: 100000, rounds: 200, local_steps: 2, sampling_rate: 0.015, server_optimizer: adam, server_learning_rate: 0.03,
       decay: true, clip_quantile: 0.8, averaging: 0.05, gate_shrinkage: 0.0025, model: {<<: *large, soft_steps: 24}}

  site-dp:  # not tuned: no setting overcomes noise that hides a whole site among a few
    - {rounds: 5, batch_size: 64, model: {<<: *small, hidden: [], gates: false}}

  fedavg:
    - {rounds: 40, averaging: 0.3, gate_shrinkage: 0.01, model: {<<: *small, soft_steps: 24}}
    - {from_patients: 50000, rounds: 60, local_epochs: 0.1, batch_size: 64, learning_rate: 0.2, server_optimizer: momentum, decay: true,
       gate_shrinkage: 0.017, model: &wider {<<: *large, hidden: [32, 16], activation: relu, soft_steps: 24}}

  centralized:
    - &alone {rounds: 20, averaging: 0.3, gate_shrinkage: 0.08, model: {<<: *small, soft_steps: 6}}
    - {from_patients: 100000, rounds: 20, local_epochs: 0.2, batch_size: 512, optimizer: adam, learning_rate: 0.01, decay: true, model: *large}

  local:
    - *alone
    - {from_patients: 2000, rounds: 20, local_epochs: 0.5, batch_size: 128, optimizer: momentum, learning_rate: 0.05, decay: true,
       gate_shrinkage: 0.2, model: *wider}

  logistic:
    - *alone
    - {from_patients: 100000, rounds: 15, local_epochs: 0.2, batch_size: 512, optimizer: adam, learning_rate: 0.04, decay: true, model: *large}
