# What every config starts from.
methods: [distributed-dp, fedavg-dp, fedavg, centralized, local, logistic]
baseline: centralized
plans:
  distributed-dp:
    - {rounds: 100, sampling_rate: 0.25, server_optimizer: adam, server_learning_rate: 0.02, averaging: 0.2, model: {hidden: [32], normalization: none, soft_steps: 8, static_units: 16, lstm_units: 16}}
    - {from_patients: 50000, rounds: 300, sampling_rate: 0.05, server_optimizer: adam, server_learning_rate: 0.02, averaging: 0.1, decay: true, model: {hidden: [64, 32], normalization: none, soft_steps: 16}}
  fedavg-dp:
    - {rounds: 30, local_steps: 3, sampling_rate: 0.25, learning_rate: 1, averaging: 0.2, model: {hidden: [32], normalization: none, soft_steps: 8, static_units: 16, lstm_units: 16}}
  site-dp:
    - {rounds: 10}
  fedavg:
    - {rounds: 10, batch_size: 128, optimizer: adam, learning_rate: 0.003, model: {soft_steps: 16}}
  centralized:
    - {rounds: 10, batch_size: 256, optimizer: adam, learning_rate: 0.003, model: {soft_steps: 16}}
  logistic:
    - {rounds: 10, batch_size: 256, optimizer: adam, learning_rate: 0.01, model: {soft_steps: 16}}
  local:
    - {rounds: 10, batch_size: 64, optimizer: adam, learning_rate: 0.003}
