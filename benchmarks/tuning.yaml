# Every method gets the same number of trials on each cohort. The first is whole; the others are changes to it.
small:
  config: obesity
  set: [options.seed=11, options.patients=12000, test_fraction=0.55, seeds=2]
  metric: accuracy
  models: 2
  methods:
    distributed-dp:
      - {rounds: 200, sampling_rate: 0.25, server_optimizer: adam, server_learning_rate: 0.02, clip_quantile: 0.7, averaging: 0.2, gate_shrinkage: 0.005, model: &small {hidden: [16], activation: tanh, normalization: none, soft_steps: 24, gates: true}}
      - {server_learning_rate: 0.035}
      - {model: {activation: relu}}
      - {model: {soft_steps: 16}}
      - {gate_shrinkage: 0.008}
      - {rounds: 300, gate_shrinkage: 0.0033, sampling_rate: 0.15, server_learning_rate: 0.015}
      - {clip_quantile: 0.85}
      - {server_optimizer: momentum, server_learning_rate: 0.3}
      - {rounds: 400, server_learning_rate: 0.014, gate_shrinkage: 0.0035}
      - {rounds: 300, server_learning_rate: 0.03, gate_shrinkage: 0.007, decay: true, averaging: 0.1}
      - {sampling_rate: 0.5, rounds: 250, clip_quantile: 0.6}
    fedavg-dp:
      - {rounds: 50, local_steps: 2, sampling_rate: 0.5, learning_rate: 0.1, server_optimizer: adam, server_learning_rate: 0.04, clip_quantile: 0.7, averaging: 0.2, gate_shrinkage: 0.02, model: *small}
      - {model: {soft_steps: 0}}
      - {server_optimizer: sgd, server_learning_rate: 1, learning_rate: 1, model: {soft_steps: 0}}
      - {rounds: 100, gate_shrinkage: 0.01, model: {soft_steps: 8}}
      - {gate_shrinkage: 0.008, model: {soft_steps: 0}}
      - {server_learning_rate: 0.08, model: {soft_steps: 0, hidden: [8]}}
      - {rounds: 100, gate_shrinkage: 0.01, sampling_rate: 0.25, server_learning_rate: 0.03, model: {soft_steps: 0}}
      - {server_learning_rate: 0.06, model: {soft_steps: 0, hidden: []}}
      - {gate_shrinkage: 0.004, model: {soft_steps: 0}}
      - {rounds: 100, server_learning_rate: 0.05, gate_shrinkage: 0.008, decay: true, model: {soft_steps: 0}}
      - {gate_shrinkage: 0.008, clip_quantile: 0.5, sampling_rate: 1, model: {soft_steps: 0}}
    fedavg:
      - {rounds: 100, batch_size: 64, learning_rate: 0.1, server_optimizer: adam, server_learning_rate: 0.02, averaging: 0.1, gate_shrinkage: 0.01, model: *small}
      - {server_learning_rate: 0.04, gate_shrinkage: 0.02}
      - {model: {hidden: [32, 16]}}
      - {server_optimizer: momentum, server_learning_rate: 1, learning_rate: 0.3}
      - {server_optimizer: momentum, server_learning_rate: 1, learning_rate: 0.3, gate_shrinkage: 0.03}
      - {server_optimizer: momentum, server_learning_rate: 1, learning_rate: 0.3, gate_shrinkage: 0.06, batch_size: 32}
      - {server_optimizer: momentum, server_learning_rate: 1, learning_rate: 0.3, gate_shrinkage: 0.03, model: {hidden: [32, 16]}}
      - {server_optimizer: momentum, server_learning_rate: 1.5, learning_rate: 0.5, gate_shrinkage: 0.03, decay: true}
      - {server_optimizer: momentum, server_learning_rate: 1, learning_rate: 0.3, gate_shrinkage: 0.09, batch_size: 32}
      - {server_optimizer: momentum, server_learning_rate: 1, learning_rate: 0.4, gate_shrinkage: 0.09, batch_size: 32, decay: true}
      - {server_optimizer: momentum, server_learning_rate: 1, learning_rate: 0.3, gate_shrinkage: 0.06, batch_size: 32, model: {hidden: [16, 16], soft_steps: 32}}
    centralized:
      - {rounds: 40, batch_size: 128, optimizer: adam, learning_rate: 0.005, averaging: 0.1, gate_shrinkage: 0.05, model: *small}
      - {gate_shrinkage: 0.12}
      - {gate_shrinkage: 0.12, learning_rate: 0.01, model: {hidden: [32, 16]}}
      - {gate_shrinkage: 0.12, optimizer: momentum, learning_rate: 0.05}
      - {gate_shrinkage: 0.17, optimizer: momentum, learning_rate: 0.1, rounds: 60}
      - {gate_shrinkage: 0.12, optimizer: momentum, learning_rate: 0.05, model: {hidden: [32, 16]}}
      - {gate_shrinkage: 0.17, optimizer: momentum, learning_rate: 0.05, batch_size: 64, rounds: 60, model: {activation: relu}}
      - {gate_shrinkage: 0.075, optimizer: momentum, learning_rate: 0.1}
      - {gate_shrinkage: 0.12, optimizer: momentum, learning_rate: 0.05, model: {hidden: [16, 16], soft_steps: 32}}
      - {gate_shrinkage: 0.17, optimizer: momentum, learning_rate: 0.07, rounds: 60, decay: true, model: {hidden: [32, 16]}}
      - {gate_shrinkage: 0.18, optimizer: momentum, learning_rate: 0.05, model: {hidden: [32, 16]}}
    local:
      - {rounds: 20, local_epochs: 3, batch_size: 64, optimizer: adam, learning_rate: 0.01, averaging: 0.1, gate_shrinkage: 0.1, model: *small}
      - {model: {soft_steps: 0}}
      - {gate_shrinkage: 0.25, model: {soft_steps: 8}}
      - {gate_shrinkage: 0.25, optimizer: momentum, learning_rate: 0.05, model: {soft_steps: 8}}
      - {gate_shrinkage: 0.05, optimizer: momentum, learning_rate: 0.1}
      - {gate_shrinkage: 0.1, optimizer: momentum, learning_rate: 0.1, model: {soft_steps: 0}}
      - {gate_shrinkage: 0.1, optimizer: sgd, learning_rate: 0.3, batch_size: 32, rounds: 30}
      - {gate_shrinkage: 0.1, optimizer: sgd, learning_rate: 0.3, batch_size: 32, rounds: 30, model: {soft_steps: 0}}
      - {gate_shrinkage: 0.15, optimizer: sgd, learning_rate: 0.3, batch_size: 32, rounds: 30}
      - {gate_shrinkage: 0.1, optimizer: sgd, learning_rate: 0.4, batch_size: 32, rounds: 40, decay: true}
      - {gate_shrinkage: 0.1, optimizer: sgd, learning_rate: 0.3, batch_size: 32, rounds: 30, model: {hidden: []}}
    logistic:
      - {rounds: 40, batch_size: 128, optimizer: adam, learning_rate: 0.01, averaging: 0.1, gate_shrinkage: 0.05, model: *small}
      - {gate_shrinkage: 0.12}
      - {gate_shrinkage: 0.25, learning_rate: 0.02}
      - {model: {gates: false}}
      - {gate_shrinkage: 0.075}
      - {gate_shrinkage: 0.075, optimizer: momentum, learning_rate: 0.05}
      - {gate_shrinkage: 0.15, optimizer: momentum, learning_rate: 0.1}
      - {gate_shrinkage: 0.037, rounds: 80}
      - {gate_shrinkage: 0.15, optimizer: momentum, learning_rate: 0.1, model: {soft_steps: 32}}
      - {gate_shrinkage: 0.2, optimizer: momentum, learning_rate: 0.15, rounds: 60, decay: true}
      - {gate_shrinkage: 0.22, optimizer: momentum, learning_rate: 0.1}

large:
  config: obesity
  set: [options.seed=11, validation_fraction=0.002]
  metric: accuracy
  models: 1
  methods:
    distributed-dp:
      - {rounds: 800, sampling_rate: 0.005, server_optimizer: adam, server_learning_rate: 0.015, decay: true, clip_quantile: 0.9, averaging: 0.05, model: &large {hidden: [32, 16], normalization: none, soft_steps: 24, gates: true}}
      - {rounds: 600, sampling_rate: 0.01, gate_shrinkage: 0.00083}
      - {rounds: 1200, sampling_rate: 0.004, server_learning_rate: 0.01, gate_shrinkage: 0.00017, model: {hidden: [16, 16]}}
      - {rounds: 1000, server_learning_rate: 0.02, clip_quantile: 0.95, model: {hidden: [16, 16], activation: tanh, soft_steps: 32}}
      - {rounds: 600, sampling_rate: 0.008, server_learning_rate: 0.025, clip_quantile: 0.95, model: {hidden: [16, 16], activation: tanh, soft_steps: 32}}
    distributed-dp-paper:
      - {rounds: 150, sampling_rate: 0.06, server_optimizer: adam, server_learning_rate: 0.02, decay: true, clip_quantile: 0.8, averaging: 0.05}
      - {rounds: 300, sampling_rate: 0.03, server_learning_rate: 0.01}
      - {rounds: 300, sampling_rate: 0.05, server_learning_rate: 0.02, clip_quantile: 0.95}
      - {rounds: 200, sampling_rate: 0.08, server_learning_rate: 0.04, clip_quantile: 0.9}
      - {rounds: 200, server_learning_rate: 0.01, clip_quantile: 0.9}
    fedavg-dp:
      - {rounds: 200, local_steps: 2, sampling_rate: 0.015, learning_rate: 0.1, server_optimizer: adam, server_learning_rate: 0.03, decay: true, clip_quantile: 0.8, averaging: 0.05, gate_shrinkage: 0.0025, model: *large}
      - {rounds: 80, gate_shrinkage: 0.0063, local_steps: 5, learning_rate: 1, server_optimizer: momentum, server_learning_rate: 1}
      - {rounds: 300, gate_shrinkage: 0.0017, sampling_rate: 0.01, server_learning_rate: 0.02, model: {hidden: [16, 16]}}
      - {gate_shrinkage: 0.005, server_learning_rate: 0.04, model: {hidden: [16, 16]}}
      - {model: {hidden: [16, 16], activation: tanh}}
    fedavg:
      - {rounds: 30, local_epochs: 0.2, batch_size: 128, optimizer: adam, learning_rate: 0.01, decay: true, server_optimizer: momentum, server_learning_rate: 0.7, model: *large}
      - {rounds: 100, local_epochs: 0.06, server_optimizer: adam, server_learning_rate: 0.03, optimizer: sgd, learning_rate: 0.1}
      - {rounds: 60, local_epochs: 0.1, server_learning_rate: 1, model: {hidden: [16, 16]}}
      - {rounds: 60, local_epochs: 0.1, batch_size: 64, optimizer: sgd, learning_rate: 0.2, server_learning_rate: 1, gate_shrinkage: 0.017}
      - {rounds: 60, local_epochs: 0.1, optimizer: sgd, learning_rate: 0.3, server_learning_rate: 1, gate_shrinkage: 0.017, model: {hidden: [16, 16], activation: tanh, soft_steps: 32}}
    centralized:
      - {rounds: 30, local_epochs: 0.2, batch_size: 256, optimizer: adam, learning_rate: 0.005, decay: true, model: *large}
      - {batch_size: 512, learning_rate: 0.01, gate_shrinkage: 0.067}
      - {rounds: 20, model: {hidden: [16, 16]}}
      - {optimizer: momentum, learning_rate: 0.05, gate_shrinkage: 0.17}
      - {rounds: 20, batch_size: 512, learning_rate: 0.01, model: {hidden: [16, 16], activation: tanh, soft_steps: 32}}
    local:
      - {rounds: 8, batch_size: 128, optimizer: adam, learning_rate: 0.01, decay: true, gate_shrinkage: 0.25, model: *large}
      - {batch_size: 64, gate_shrinkage: 0.5}
      - {optimizer: momentum, learning_rate: 0.05, gate_shrinkage: 0.2, rounds: 20, local_epochs: 0.5}
      - {gate_shrinkage: 0.12, model: {hidden: [16, 16]}}
      - {optimizer: momentum, learning_rate: 0.1, gate_shrinkage: 0.2, rounds: 20, local_epochs: 0.3, model: {hidden: [16, 16], activation: tanh}}
    logistic:
      - {rounds: 20, local_epochs: 0.2, batch_size: 512, optimizer: adam, learning_rate: 0.02, decay: true, model: *large}
      - {model: {gates: false}, learning_rate: 0.05}
      - {optimizer: momentum, learning_rate: 0.2, gate_shrinkage: 0.1}
      - {batch_size: 256, learning_rate: 0.04, gate_shrinkage: 0.05}
      - {rounds: 15, learning_rate: 0.04, model: {soft_steps: 32}}

visits:
  config: pain-loco
  set: [options.seed=11, seeds=1]
  metric: weighted_f1
  models: 3
  methods:
    distributed-dp:
      - {rounds: 150, sampling_rate: 0.2, server_optimizer: adam, server_learning_rate: 0.03, clip_quantile: 0.7, averaging: 0.2, gate_shrinkage: 0.008, logit_adjustment: 0.3, model: &visits {hidden: [], static_units: 8, lstm_units: 16, normalization: none, gates: true}}
      - {model: {hidden: [16]}}
      - {model: {lstm_units: 8, static_units: 4}}
      - {server_learning_rate: 0.06, gate_shrinkage: 0.013}
      - {model: {hidden: [16], activation: tanh}}
      - {logit_adjustment: 0, class_weighting: 0.5, model: {hidden: [16]}}
      - {rounds: 250, gate_shrinkage: 0.0048, server_learning_rate: 0.02, model: {hidden: [16]}}
      - {clip_quantile: 0.85, model: {hidden: [16]}}
    fedprox-dp:
      - {rounds: 75, local_steps: 2, sampling_rate: 0.2, learning_rate: 0.1, server_optimizer: adam, server_learning_rate: 0.05, clip_quantile: 0.7, averaging: 0.2, gate_shrinkage: 0.016, logit_adjustment: 0.3, model: *visits}
      - {learning_rate: 1, server_optimizer: sgd, server_learning_rate: 1, rounds: 40, gate_shrinkage: 0.03, local_steps: 4}
      - {model: {lstm_units: 8, static_units: 4}}
      - {learning_rate: 0.03, optimizer: adam, server_optimizer: sgd, server_learning_rate: 1, rounds: 20, gate_shrinkage: 0.06, local_steps: 8}
      - {model: {hidden: [16]}}
      - {logit_adjustment: 0.6, rounds: 120, gate_shrinkage: 0.01, server_learning_rate: 0.035}
      - {logit_adjustment: 0.6, learning_rate: 0.5, gate_shrinkage: 0.021}
      - {logit_adjustment: 0.6, clip_quantile: 0.5, sampling_rate: 0.3}
    fedavg:
      - {rounds: 20, batch_size: 64, optimizer: adam, learning_rate: 0.005, averaging: 0.2, gate_shrinkage: 0.075, class_weighting: 0.5, model: &paper {hidden: [96, 48], static_units: 64, lstm_units: 128, dropout: 0.3, lstm_dropout: 0.2, gates: true}}
      - {server_optimizer: momentum, server_learning_rate: 0.7, model: {lstm_dropout: 0}}
      - {class_weighting: 1, model: {gates: false}, learning_rate: 0.002}
      - {learning_rate: 0.01, gate_shrinkage: 0.15, model: {lstm_dropout: 0}}
      - {server_optimizer: momentum, server_learning_rate: 0.7, class_weighting: 0.25, gate_shrinkage: 0.1, model: {lstm_dropout: 0, dropout: 0.1}}
      - {server_optimizer: momentum, server_learning_rate: 1, optimizer: sgd, learning_rate: 0.1, class_weighting: 0.25, gate_shrinkage: 0.1, model: {lstm_dropout: 0}}
      - {server_optimizer: momentum, server_learning_rate: 0.7, class_weighting: 0.25, learning_rate: 0.01, gate_shrinkage: 0.15, model: {lstm_dropout: 0}}
      - {server_optimizer: momentum, server_learning_rate: 1, optimizer: sgd, learning_rate: 0.2, class_weighting: 0.25, gate_shrinkage: 0.2, model: {lstm_dropout: 0}}
    centralized:
      - {rounds: 15, batch_size: 64, optimizer: adam, learning_rate: 0.003, averaging: 0.2, gate_shrinkage: 0.13, class_weighting: 0.5, model: *paper}
      - {model: {lstm_dropout: 0}}
      - {class_weighting: 1, model: {gates: false}, learning_rate: 0.001}
      - {learning_rate: 0.005, gate_shrinkage: 0.27, model: {lstm_dropout: 0}}
      - {class_weighting: 0.25, learning_rate: 0.005, gate_shrinkage: 0.17, model: {lstm_dropout: 0, dropout: 0.1}}
      - {class_weighting: 0.25, optimizer: momentum, learning_rate: 0.03, gate_shrinkage: 0.2, model: {lstm_dropout: 0}}
      - {class_weighting: 0.25, learning_rate: 0.01, batch_size: 128, rounds: 20, gate_shrinkage: 0.15, model: {lstm_dropout: 0}}
      - {class_weighting: 0.25, optimizer: momentum, learning_rate: 0.05, gate_shrinkage: 0.3, rounds: 20, model: {lstm_dropout: 0}}
    local:
      - {rounds: 20, batch_size: 64, optimizer: adam, learning_rate: 0.005, averaging: 0.2, gate_shrinkage: 0.1, class_weighting: 0.5, model: *paper}
      - {model: {lstm_dropout: 0}}
      - {class_weighting: 1, model: {gates: false}, learning_rate: 0.002}
      - {learning_rate: 0.01, gate_shrinkage: 0.2, model: {lstm_dropout: 0}}
      - {class_weighting: 0.25, learning_rate: 0.01, gate_shrinkage: 0.1, model: {lstm_dropout: 0}}
      - {class_weighting: 0.25, optimizer: momentum, learning_rate: 0.03, gate_shrinkage: 0.1, model: {lstm_dropout: 0}}
      - {class_weighting: 0.25, optimizer: sgd, learning_rate: 0.1, batch_size: 32, gate_shrinkage: 0.067, rounds: 30, model: {lstm_dropout: 0}}
      - {class_weighting: 0.25, optimizer: momentum, learning_rate: 0.05, gate_shrinkage: 0.13, rounds: 30, model: {lstm_dropout: 0}}

table:
  config: knee
  set: [&file data=$TFF_HEALTH_DATA/nhs-proms/knee-2018-19.csv.zip, &others "options.only_sites=[RTF, NXM01, RDZ, RTH, RTE, RWE]"]
  metric: macro_auc
  models: 6
  methods: &for_tables
    distributed-dp:
      - {rounds: 200, sampling_rate: 0.25, server_optimizer: adam, server_learning_rate: 0.02, clip_quantile: 0.7, averaging: 0.2, gate_shrinkage: 0.005, model: &plain {<<: *small, soft_steps: 0}}
      - {model: {soft_steps: 24}}
      - {rounds: 100, averaging: 0.5}
      - {rounds: 100, averaging: 0.5, gate_shrinkage: 0.008, clip_quantile: 0.85, model: {soft_steps: 6}}
    fedavg-dp:
      - {rounds: 50, local_steps: 2, sampling_rate: 0.5, learning_rate: 0.1, server_optimizer: adam, server_learning_rate: 0.04, clip_quantile: 0.7, averaging: 0.2, gate_shrinkage: 0.008, model: *plain}
      - {server_learning_rate: 0.025, averaging: 0.5}
      - {gate_shrinkage: 0.016, averaging: 0.5}
      - {gate_shrinkage: 0.016, averaging: 0.5, model: {soft_steps: 6}}
    fedavg:
      - {rounds: 40, batch_size: 32, learning_rate: 0.1, averaging: 0.3, gate_shrinkage: 0.02, model: *plain}
      - {gate_shrinkage: 0.01, model: {soft_steps: 24}}
      - {server_optimizer: adam, server_learning_rate: 0.02}
      - {learning_rate: 0.05, server_optimizer: momentum, gate_shrinkage: 0.03, model: {soft_steps: 6}}
    centralized: &alone
      - {rounds: 20, batch_size: 32, learning_rate: 0.05, averaging: 0.3, gate_shrinkage: 0.04, model: *plain}
      - {gate_shrinkage: 0.02, model: {soft_steps: 24}}
      - {optimizer: adam, learning_rate: 0.003, gate_shrinkage: 0.06}
      - {learning_rate: 0.1, gate_shrinkage: 0.08, model: {soft_steps: 6}}
    local: *alone
    logistic: *alone

tiny table:
  config: knee
  set: [*file, *others, protocol=hold-out, test_fraction=0.8, seeds=6]
  metric: macro_auc
  models: 6
  methods: *for_tables
