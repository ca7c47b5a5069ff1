name: update-offset
question: >-
  Can one local measurement with no teaching signal remove a fixed offset from equilibrium
  propagation's weight updates, without a stronger nudge?
document: update-offset.md
limits:
  - >-
    The offset is constant, so constant calibration and innovation are the same correction here.
    Nothing in this study can favour one of them.
  - The offset is simulated and the probe is noiseless. Nothing is shown about drift or real devices.
  - The β sweep is not overclamping, which also changes the output force and the update's duration.
  - >-
    The runner is an independent implementation. The confirmation's seeds, gates and corrected
    centered arms are ours; the earlier study names none.
cites:
  author:
    repository: rain-neuromorphics/energy-based-learning
    revision: 6b253fd8a5d267535f58ab79992256ef10031ceb

# Fashion-MNIST comes from Debian's dataset-fashion-mnist, else from a download. For your own copy:
# inputs:
#   fashion_mnist: data/fashion-mnist

x-learner: &learner
  network: conv32
  channels: [128, 256, 512, 512]
  estimator: positive
  beta: 0.25
  inference_iterations: 60
  training_iterations: 15
  schedule_epochs: 100
  disturbance: update_offset

x-screen: &screen
  <<: *learner
  epochs: 1
  batch_size: 100
  train_size: 10000
  validation_size: 2000

x-full-data: &full_data
  <<: *learner
  ratio: {selected: s0b.ratio}
  batch_size: 128
  train_size: 60000
  validation_source: test
  validation_size: 10000

x-development: &development
  role: development
  run: ledger.runners.equilibrium:train
  seeds: {seed: 41, data_seed: 6400}
  metrics: [accuracy, loss, residual_ratio, finite_epochs]

x-harm: &harm
  clean: cells(estimator="positive", condition="clean")
  raw: cells(estimator="positive", condition="raw")
  points_lost: clean.accuracy - raw.accuracy

stages:
  s0:
    <<: *development
    params: *screen
    grid:
      - {condition: clean}
      - {condition: raw, ratio: [0.003, 0.01, 0.03, 0.1]}
      - {estimator: [random_sign, centered], condition: raw, ratio: 0.1}
      - {condition: innovation, ratio: 0.1}
    let: *harm
    select:
      ratio: {value: raw.ratio, where: points_lost >= 10, order: raw.ratio}

  s0b:
    <<: *development
    after: s0
    params: *screen
    grid:
      - {estimator: [positive, random_sign, centered], condition: clean}
      - {condition: raw, ratio: [0.3, 1, 3, 10]}
    let: *harm
    select:
      ratio: {value: raw.ratio, where: points_lost >= 10, order: raw.ratio, otherwise: 10}

  s0b-wave2:
    <<: *development
    after: s0b
    params: {<<: *screen, ratio: {selected: s0b.ratio}}
    grid:
      - {estimator: [random_sign, centered], condition: raw}
      - {condition: [constant, innovation, oracle]}
      - {condition: raw, beta: [0.5, 1, 2]}
    let:
      accuracies: cells().accuracy

  c0:
    <<: *development
    after: s0b-wave2
    holdout: fashion-mnist-test
    params: {<<: *full_data, epochs: 10}
    grid:
      - {condition: [clean, raw, constant, innovation]}
      - {estimator: [random_sign, centered], condition: [clean, raw]}
    let:
      accuracies: cells().accuracy
      epochs_finished: cells().finite_epochs

  confirm:
    after: c0
    run: ledger.runners.equilibrium:train
    holdout: fashion-mnist-test
    reuse: >-
      As in the earlier study, stage c0 scores one other seed on the test set. Every arm and gate of
      this stage was frozen before c0 ran, and none depends on its results.
    params: {<<: *full_data, epochs: 100}
    grid:
      - {condition: [clean, raw, constant, innovation, oracle]}
      - {estimator: random_sign, condition: [clean, raw]}
      - {estimator: centered, condition: [clean, raw]}
      - {condition: raw, beta: [0.5, 1, 2]}
      # Ours: the earlier study found only centered EP stable, but gave it no corrected arm.
      - {estimator: centered, condition: [constant, innovation, oracle]}
    # Ours, like the gates.
    seeds: {seed: [2101, 2102, 2103, 2104, 2105], data_seed: 6400}
    together: [seed]
    metrics:
      - accuracy
      - loss
      - finite_epochs
      - residual_ratio
      - neutral_observations
      - train_sha256
      - validation_sha256
      - autodiff_used_for_learning
    let:
      clean: cells(estimator="centered", condition="clean")
      raw: cells(estimator="centered", condition="raw")
      oracle: cells(estimator="centered", condition="oracle")
      corrected: cells(estimator="centered", condition=["constant", "innovation"])
      must_finish: >-
        cells(estimator="centered", condition=["clean", "constant", "innovation", "oracle"])
      # A network that has diverged predicts nothing, so it scores chance.
      raw_accuracy: 10 if raw.state == "nonfinite" else raw.accuracy
      arm_means: >-
        mean(10 if cells().state == "nonfinite" else cells().accuracy,
        by=["estimator", "condition", "beta"])
    gates:
      finite: all(must_finish.state == "ok")
      clean_learns: mean(clean.accuracy) >= 85
      centering_is_not_enough: all(clean.accuracy - raw_accuracy >= 10)
      correction_helps: >-
        all(lower_bound(corrected.accuracy - raw_accuracy, 0.95, by=["condition"]) >= 10)
      correction_restores: >-
        all(upper_bound(clean.accuracy - corrected.accuracy, 0.95, by=["condition"]) < 1)
      one_probe_suffices: >-
        all(corrected.neutral_observations == 1) and all(corrected.residual_ratio < 1e-4)
      oracle_equals_clean: all(oracle.accuracy == clean.accuracy)
      provenance: >-
        same(cells().revision) and same(cells().train_sha256) and same(cells().validation_sha256)
        and not any(cells().autodiff_used_for_learning)
    outcomes: {pass: confirmed, fail: closed}
