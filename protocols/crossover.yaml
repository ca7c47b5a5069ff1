name: crossover
question: >-
  How do nine learning rules compare in accuracy, time and work as a plain CNN grows from 3 layers
  to 16?
document: crossover.md
limits:
  - An independent implementation. The study's own SDIL code is not public, so its figures may differ.
  - PEPITA, Forward-Forward and EP are adapted to these networks; their papers did not test them.
  - Rates are chosen on miniCNN and carried over unchanged. A rule may fail for want of tuning.
  - Stages p1 and p2 are one seed on the validation split. Only p3 confirms anything.
  - SDIL should tie clean KP here. A tie is not an advantage.
  - A record with lossy_images came from JPEG copies, and is not comparable with published figures.
cites:
  dual_propagation:
    repository: Rasmuskh/dualprop_icml_2024
    revision: "7b2595b34421e1483a721dbfdeff8cdabda3a1ff"
  pepita: {repository: GiorgiaD/PEPITA, revision: "3fe03d80b642fa6df8ed23fc1c6dc9247f98c63b"}
  forward_forward: {repository: mpezeshki/pytorch_forward_forward, revision: "1c7a211"}
  equilibrium_propagation:
    repository: bscellier/Towards-a-Biologically-Plausible-Backprop
    revision: "cb73f76"
  kolen_pollack: {repository: makrout/Deep-Learning-without-Weight-Transport, revision: "688f47a"}

inputs:
  # Without this input, torchvision downloads the training images. Declare it before the first freeze.
  # cifar10: data/train
  # For p3: the file test_batch, or ten class folders, kept outside the input above.
  # cifar10_test: {path: data/test_batch, sealed: true}

x-training: &training
  batch_size: 100
  validation_size: 5000
  momentum: 0.9
  weight_decay: 5e-4

x-rules:
  - &sdil {method: sdil, traffic_ratio: 4, calibration_size: 64}
  - &pepita {method: pepita, projection_scale: 0.05}
  - &ff {method: ff, threshold: 2}
  - &ep {method: ep, beta: 0.5, dt: 0.5, free_steps: 20, nudged_steps: 4}
  - &dp {method: dp, beta: 0.1, passes: 16}

x-record: &record
  - best_accuracy
  - final_accuracy
  - final_loss
  - selection_epoch
  - completed_epochs
  - first_nonfinite_epoch
  - test_accuracy
  - train_seconds
  - validation_seconds
  - peak_memory_bytes
  - presentations
  - forwards
  - relaxation_steps
  - affine_macs
  - correlation_macs
  - feedback_correlation_macs
  - total_macs
  - task_loss_queries
  - train_sha256
  - validation_sha256
  - lossy_images
  - alignment
  - feedback_cosine
  - reciprocal_error
  - realised_traffic_ratio
  - slow_residual_ratio
  - pre_projection_ratio
  - post_projection_ratio
  - soma_slope
  - instruction_free_observations

stages:
  p0:
    role: mechanics
    run: ledger.runners.crossover:check
    gpus: 0
    grid:
      check: [fa_symmetric, fa_independent, dfa_norm, pepita_readout,
              ff_local, ep_readout, kp_reciprocal, sdil_projection]
    seeds: &development_seeds {seed: 0, feedback_seed: 1729, traffic_seed: 4000}
    metrics: [error, leak, distance, deviations, soma_slope, instruction_observations, silent_units]
    let:
      fa: cells(check="fa_independent")
      ff: cells(check="ff_local")
      kp: cells(check="kp_reciprocal")
      sdil: cells(check="sdil_projection")
    gates:
      fa_symmetric: all(cells(check="fa_symmetric").error < 2e-12)
      fa_independent: all(fa.error < 2e-12 and fa.leak == 0 and fa.distance > 0)
      dfa_norm: all(cells(check="dfa_norm").deviations < 5)
      pepita_readout: all(cells(check="pepita_readout").error < 2e-12)
      ff_local: all(ff.error < 2e-12 and ff.leak == 0)
      ep_readout: all(cells(check="ep_readout").error < 2e-12)
      kp_reciprocal: all(kp.error < 2e-12 and kp.leak == 0)
      sdil_projection: >-
        all(sdil.error < 2e-12 and sdil.leak == 0 and sdil.soma_slope < 2e-12
        and sdil.instruction_observations == 0 and sdil.silent_units > 0)
    outcomes: {pass: mechanics_hold, fail: repair_the_rule}

  p1:
    role: development
    after: p0
    run: ledger.runners.crossover:train
    params: {<<: *training, network: miniCNN, epochs: 10, schedule: constant}
    grid:
      - {method: bp, rate: 0.025}
      - {method: [fa, dfa, kp], rate: &rates [0.003, 0.01, 0.03]}
      - {<<: *sdil, rate: *rates}
      - {<<: *pepita, rate: 0.01}
      - {<<: *ff, rate: 0.03}
      - {<<: *ep, rate: *rates}
      - {<<: *dp, rate: 0.025}
    seeds: *development_seeds
    metrics: *record
    let:
      tried: cells()
    select:
      # If all of a method's runs diverge, only its lowest rate is left. A method with one rate
      # keeps it, and goes through the selection so that its later cells carry the selection's hash.
      rate:
        value: tried.rate
        per: method
        where: >-
          any(finite(tried.final_loss), by=["method"]) or tried.rate == min(tried.rate, by=["method"])
        order: [-tried.best_accuracy, not finite(tried.final_loss), tried.rate]
    outcomes: {complete: rates_selected}

  p2:
    role: development
    after: p1
    run: ledger.runners.crossover:train
    params: &panel_params
      <<: *training
      rate: {selected: p1.rate}
      epochs: 130
      schedule: cosine
      warmup_rate: 0.001
      warmup_epochs: 10
      final_rate: 2e-6
      final_epoch: 120
      drop_epochs: [60, 90]
    grid: &panel
      - {method: [bp, fa, dfa, kp], network: &networks [miniCNN, VGGlike, VGG16]}
      - {<<: *sdil, network: *networks}
      - {<<: *pepita, network: *networks, epochs: 100, schedule: drops}
      - {<<: *ff, network: *networks, epochs: 40, schedule: constant}
      - {<<: *ep, network: *networks, epochs: 100, schedule: constant}
      - {<<: *dp, network: *networks}
    seeds: *development_seeds
    metrics: *record
    wall_cap: 48h
    let:
      accuracy: last_finite(cells().best_accuracy)
      sdil_minus_kp: >-
        last_finite(cells(method="sdil").best_accuracy) - last_finite(cells(method="kp").best_accuracy)
    gates:
      whole_panel: count(cells().state) == 27
      one_revision: same(cells().revision)
      one_split: same(available(cells().train_sha256)) and same(available(cells().validation_sha256))
      test_untouched: not any(finite(cells().test_accuracy))
    outcomes: {pass: panel_complete, fail: panel_not_comparable}
    views: &views
      - {title: Accuracy against wall time, x: train_seconds, y: best_accuracy, color: method, facet: network, log_x: true}
      - {title: Accuracy against work, x: total_macs, y: best_accuracy, color: method, facet: network, log_x: true}
      - {title: Smallest to largest network, x: network, y: best_accuracy, color: method, relative: true}
      - {title: Teaching alignment, y: alignment, color: method, facet: network}

  # Once p2 has its verdict: uncomment this stage and the input cifar10_test, choose seeds that
  # nobody has run, and freeze again.
  # p3:
  #   role: confirmation
  #   after: p2
  #   run: ledger.runners.crossover:train
  #   params: {<<: *panel_params, evaluate_test: true}
  #   grid: *panel
  #   seeds: {seed: [101, 102, 103], feedback_seed: 2729, traffic_seed: 5000}
  #   metrics: *record
  #   opens: cifar10_test
  #   wall_cap: 48h
  #   let:
  #     mean_test_accuracy: mean(available(cells().test_accuracy), by=["method", "network"])
  #   gates:
  #     whole_panel: all(count(cells().state, by=["seed"]) == 27)
  #     one_revision: same(cells().revision)
  #     finished_cells_tested: all(finite(cells().test_accuracy) or cells().state != "ok")
  #   outcomes: {pass: confirmation_complete, fail: panel_not_comparable}
  #   views: *views
