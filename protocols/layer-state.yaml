name: layer-state
question: >-
  When equilibrium propagation reads biased neuron states, does a per-neuron affine predictor,
  fitted on one batch with no teaching signal, restore its accuracy?
document: layer-state.md
limits:
  - >-
    The bias is affine by construction, as the predictor is. A pass would not show that any real
    device behaves so.
  - >-
    The runner is an independent implementation. The bias's coefficients, the predictor's features
    and the learning rates are our reading of a study whose own code is not public.
  - Accuracy is on 2,000 held-out training images after three epochs. The test set is never read.
  - A failure is final. It licenses no other ratio, rate, seed or calibration on this holdout.
cites:
  author:
    repository: rain-neuromorphics/energy-based-learning
    revision: 6b253fd8a5d267535f58ab79992256ef10031ceb

# Fashion-MNIST comes from Debian's dataset-fashion-mnist, else from a download. For your own copy:
# inputs:
#   fashion_mnist: data/fashion-mnist

x-learner: &learner
  network: conv28
  estimator: positive
  beta: 0.25
  inference_iterations: 30
  training_iterations: 12
  disturbance: layer_state
  predictor_rate: 0.2
  epochs: 3
  batch_size: 128
  train_size: 10000
  validation_size: 2000

stages:
  # Descriptive. It selects nothing, and the confirmation does not wait for it.
  screen:
    role: development
    run: ledger.runners.equilibrium:train
    params: *learner
    grid:
      - {condition: clean}
      - {ratio: [0.01, 0.1, 4], condition: [raw, constant, innovation]}
    seeds: {seed: 21, data_seed: 6200}
    metrics: [accuracy, loss, residual_ratio, finite_epochs]
    wall_cap: 6h
    let:
      clean_accuracy: cells(condition="clean").accuracy
      raw_accuracy: cells(condition="raw").accuracy
      constant_accuracy: cells(condition="constant").accuracy
      innovation_accuracy: cells(condition="innovation").accuracy

  confirm:
    run: ledger.runners.equilibrium:train
    params: {<<: *learner, ratio: 0.01}
    grid:
      condition: [clean, raw, noise, constant, innovation, oracle]
    seeds: {seed: [1989, 1990, 1991, 1992, 1993], data_seed: 6100}
    holdout: fashion-mnist-validation-6100
    together: [seed]
    wall_cap: 6h
    metrics:
      - accuracy
      - loss
      - finite_epochs
      - residual_ratio
      - neutral_observations
      - train_seconds
      - author_revision
      - train_sha256
      - validation_sha256
      - autodiff_used_for_learning
    let:
      clean: cells(condition="clean")
      raw: cells(condition="raw")
      noise: cells(condition="noise")
      constant: cells(condition="constant")
      innovation: cells(condition="innovation")
      oracle: cells(condition="oracle")
      must_finish: cells(condition=["clean", "noise", "constant", "innovation", "oracle"])
      # Only raw may diverge. A network that has diverged predicts nothing, so it scores chance.
      raw_accuracy: 10 if raw.state == "nonfinite" else raw.accuracy
      over_raw: innovation.accuracy - raw_accuracy
      over_constant: innovation.accuracy - constant.accuracy
      mean_accuracy: mean(available(cells().accuracy), by=["condition"])
    gates:
      1_finite: all(must_finish.state == "ok") and all(must_finish.finite_epochs == 3)
      2_clean_learns: mean(clean.accuracy) >= 70
      3_raw_is_harmed: all(clean.accuracy - raw_accuracy >= 10)
      4_innovation_wins: >-
        all(over_raw > 0) and all(over_constant > 0)
        and lower_bound(over_raw, 0.95) >= 10 and lower_bound(over_constant, 0.95) >= 5
      5_close_to_controls: >-
        upper_bound(clean.accuracy - innovation.accuracy, 0.95) < 3
        and upper_bound(abs(innovation.accuracy - oracle.accuracy), 0.95) < 3
        and upper_bound(abs(noise.accuracy - clean.accuracy), 0.95) < 3
      6_smaller_residual: all(innovation.residual_ratio < constant.residual_ratio)
      7_equal_observations: >-
        all(cells(condition=["constant", "innovation"]).neutral_observations == 128)
      8_wall_time: mean(innovation.train_seconds) / mean(clean.train_seconds) <= 1.15
      9_provenance: >-
        all(cells().author_revision == "6b253fd8a5d267535f58ab79992256ef10031ceb")
        and same(cells().revision)
        and all(cells().train_sha256
        == "d3d89837aee06807b07d1f8eec110a21796a0f60ad914fca7f5ceba2e5d78ae0")
        and all(cells().validation_sha256
        == "dc8dfdcb2cb0775cf952c8a438c5421ff4bad5efc745fef38e50f994a68553fb")
        and not any(cells().autodiff_used_for_learning)
    outcomes: {pass: confirmed, fail: closed}
