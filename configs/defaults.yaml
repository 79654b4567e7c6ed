# What every config starts from. The plans are the best trials of benchmarks/tuning.yaml.
methods: [distributed-dp, fedavg-dp, fedavg, centralized, local, logistic]
baseline: centralized

plans:
  distributed-dp:
    - &distributed
      rounds: 200
      sampling_rate: 0.25
      server_optimizer: adam
      server_learning_rate: 0.02
      clip_quantile: 0.7
      averaging: 0.2
      gate_shrinkage: 0.005
      model: &small {hidden: [16], activation: tanh, normalization: none, soft_steps: 24, gates: true, static_units: 8, lstm_units: 16}
    - <<: *distributed
      from_patients: 30000
      rounds: 400
      sampling_rate: 0.05
      gate_shrinkage: 0.0025
      model: &deeper {<<: *small, hidden: [32, 16], static_units: 32, lstm_units: 32}
    - from_patients: 200000
      rounds: 1000
      sampling_rate: 0.005
      server_optimizer: adam
      server_learning_rate: 0.02
      decay: true
      clip_quantile: 0.95
      averaging: 0.05
      model: &finer {<<: *deeper, hidden: [16, 16], soft_steps: 32}

  fedavg-dp:
    - {rounds: 50, local_steps: 2, sampling_rate: 0.5, learning_rate: 0.1, server_optimizer: adam, server_learning_rate: 0.04,
       clip_quantile: 0.7, averaging: 0.2, gate_shrinkage: 0.008, model: {<<: *small, soft_steps: 0}}
    - {from_patients: 100000, rounds: 200, local_steps: 2, sampling_rate: 0.015, learning_rate: 0.1, server_optimizer: adam,
       server_learning_rate: 0.03, decay: true, clip_quantile: 0.8, averaging: 0.05, gate_shrinkage: 0.0025,
       model: {<<: *deeper, hidden: [16, 16]}}

  site-dp:  # not tuned: no setting overcomes noise that hides a whole site among a few
    - {rounds: 5, local_epochs: 1, batch_size: 64, model: {<<: *small, hidden: [], soft_steps: 0, gates: false}}

  fedavg:
    - {rounds: 100, batch_size: 32, learning_rate: 0.3, server_optimizer: momentum, averaging: 0.1, gate_shrinkage: 0.06, model: *small}
    - {from_patients: 50000, rounds: 60, local_epochs: 0.1, batch_size: 64, learning_rate: 0.2, server_optimizer: momentum,
       decay: true, gate_shrinkage: 0.017, model: &large {<<: *deeper, activation: relu}}

  centralized:
    - {rounds: 40, batch_size: 128, optimizer: momentum, learning_rate: 0.05, averaging: 0.1, gate_shrinkage: 0.12, model: *deeper}
    - {from_patients: 100000, rounds: 20, local_epochs: 0.2, batch_size: 512, optimizer: adam, learning_rate: 0.01, decay: true, model: *finer}

  local:
    - {rounds: 30, local_epochs: 3, batch_size: 32, learning_rate: 0.3, averaging: 0.1, gate_shrinkage: 0.1, model: *small}
    - {from_patients: 2000, rounds: 20, local_epochs: 0.5, batch_size: 128, optimizer: momentum, learning_rate: 0.05,
       decay: true, gate_shrinkage: 0.2, model: *large}

  logistic:
    - {rounds: 40, batch_size: 128, optimizer: momentum, learning_rate: 0.1, averaging: 0.1, gate_shrinkage: 0.15, model: *small}
    - {from_patients: 100000, rounds: 15, local_epochs: 0.2, batch_size: 512, optimizer: adam, learning_rate: 0.04, decay: true, model: *finer}
