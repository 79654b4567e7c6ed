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
plans:
  distributed-dp-paper:
    - {rounds: 200, sampling_rate: 0.25, server_optimizer: adam, server_learning_rate: 0.01, decay: true, clip_quantile: 0.8, averaging: 0.05}
    - {from_patients: 100000, rounds: 300, sampling_rate: 0.03, server_optimizer: adam, server_learning_rate: 0.01, decay: true,
       clip_quantile: 0.8, averaging: 0.05}
