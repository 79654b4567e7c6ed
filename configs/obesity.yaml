# Obesity risk stratification: 724,115 synthetic patients at 25 sites.
task: obesity
methods: [distributed-dp, distributed-dp-paper, fedavg-dp, fedavg, centralized, local, logistic]
release: distributed-dp
privacy: {epsilon: 1.5, delta: 1.0e-5}
variants:
  distributed-dp-paper:  # the paper's 48-256-128-64-4 network
    method: distributed-dp
    missing_flags: false
    model: {hidden: [256, 128, 64], activation: relu, normalization: layer, dropout: 0.3, soft_steps: 0, gates: false}

# A sharp label rule rewards longer training than a noisy outcome does, so small cohorts get plans of
# their own: the best trials of `small` in benchmarks/tuning.yaml. `larger` keeps the default ones above them.
plans:
  distributed-dp:
    - {rounds: 400, sampling_rate: 0.25, server_optimizer: adam, server_learning_rate: 0.014, clip_quantile: 0.7, averaging: 0.2,
       gate_shrinkage: 0.0035, model: &small {hidden: [16], activation: tanh, normalization: none, soft_steps: 24, gates: true}}
    - larger
  distributed-dp-paper:
    - &paper {rounds: 100, sampling_rate: 0.25, server_optimizer: adam, server_learning_rate: 0.01, decay: true, clip_quantile: 0.8,
       averaging: 0.05}  # not tuned
    - {<<: *paper, from_patients: 100000, rounds: 300, sampling_rate: 0.03}
  fedavg-dp:
    - {rounds: 50, local_steps: 2, sampling_rate: 0.5, server_optimizer: adam, server_learning_rate: 0.04, clip_quantile: 0.7,
       averaging: 0.2, gate_shrinkage: 0.008, model: {<<: *small, soft_steps: 0}}
    - larger
  fedavg:
    - {rounds: 100, learning_rate: 0.3, server_optimizer: momentum, averaging: 0.1, gate_shrinkage: 0.09, model: *small}
    - larger
  centralized:
    - {rounds: 40, batch_size: 128, optimizer: momentum, learning_rate: 0.05, averaging: 0.1, gate_shrinkage: 0.12,
       model: {<<: *small, hidden: [16, 16], soft_steps: 32}}
    - larger
  local:
    - {rounds: 30, local_epochs: 3, learning_rate: 0.3, averaging: 0.1, gate_shrinkage: 0.15, model: *small}
    - larger
  logistic:
    - {rounds: 40, batch_size: 128, optimizer: momentum, learning_rate: 0.1, averaging: 0.1, gate_shrinkage: 0.15, model: *small}
    - larger
