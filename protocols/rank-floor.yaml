name: rank-floor
question: >-
  When the PLS rank may not fall below 2, do the three trajectory tests keep their 5 % size?
document: rank-floor.md
limits:
  - This is a check of size. The signal is too weak for the other cells to say anything of power.
  - Two dimensions make angle and shape measurable; the second need not carry any signal.
  - The strengths share their random draws, so they are not two independent confirmations.
  - A test of exactly 5 % size fails any one of the twelve checks with probability 0.03.
  - The full run does not wait for calibration to pass. Read that stage's verdict beside this one.
  - >-
    Without an input named `reference`, the data come from a synthetic stand-in, and the counts
    are not the published ones.
cites:
  script: {repository: Omnia-Lab-UC/MOTCO, revision: "11f400d"}
  results: {repository: Omnia-Lab-UC/MOTCO, revision: "d1f88460cb21b54be283c093836c09ffa76c8aa9"}

# To repeat the published run, take this file from motco 0.10.0 and uncomment:
# inputs:
#   reference: intersim_reference.npz

stages:
  calibration:
    role: development
    run: ledger.runners.rank_floor:main
    gpus: 0
    reuse_process: true
    params: {mode: anchor, effect: 0.0, permutations: 0}
    grid:
      strength: &strengths [0.05, 0.1]
    seeds: &leading_replicates {base_seed: 2026, replicate: {range: 20}}
    metrics: [population, floor_1.rank, floor_1.cv_auroc]
    let:
      rank_1_share: mean(cells().floor_1.rank == 1, by=["strength"])
      held_out_auroc: mean(cells().floor_1.cv_auroc, by=["strength"])
    gates:
      rank_1_is_usual: all(rank_1_share >= 0.5)
    outcomes: {pass: calibrated, fail: signal_too_strong}

  # No gates: with 20 replicates, a single rejection moves a rate by 0.05.
  smoke: &all_cells
    role: mechanics
    run: ledger.runners.rank_floor:main
    gpus: 0
    reuse_process: true
    params: {permutations: 99}
    grid:
      - {strength: *strengths, mode: anchor, effect: 0.0}
      - {strength: *strengths, mode: translation, effect: 1.0}
      - {strength: *strengths, mode: magnitude, effect: [0.02, 0.05, 0.1, 0.25]}
      - {strength: *strengths, mode: [orientation, shape], effect: [0.25, 0.5, 0.75, 1.0]}
    seeds: *leading_replicates
    metrics:
      - population
      - floor_1.rank
      - floor_1.cv_auroc
      - floor_1.p_delta
      - floor_1.p_angle
      - floor_1.p_shape
      - floor_2.rank
      - floor_2.cv_auroc
      - floor_2.p_delta
      - floor_2.p_angle
      - floor_2.p_shape
    let: &size_checks
      controls: cells(mode=["anchor", "translation"])
      delta_size: mean(available(controls.floor_2.p_delta) <= 0.05, by=["strength", "mode"])
      delta_bound: >-
        0.05 + 2 * sqrt(0.05 * 0.95
        / count(available(controls.floor_2.p_delta), by=["strength", "mode"]))
      angle_size: mean(available(controls.floor_2.p_angle) <= 0.05, by=["strength", "mode"])
      angle_bound: >-
        0.05 + 2 * sqrt(0.05 * 0.95
        / count(available(controls.floor_2.p_angle), by=["strength", "mode"]))
      shape_size: mean(available(controls.floor_2.p_shape) <= 0.05, by=["strength", "mode"])
      shape_bound: >-
        0.05 + 2 * sqrt(0.05 * 0.95
        / count(available(controls.floor_2.p_shape), by=["strength", "mode"]))

  full:
    <<: *all_cells
    role: confirmation
    after: [smoke]
    reuse: >-
      As in the published study, the first 20 of the 500 replicates are those of calibration
      and smoke. No setting is selected from them here.
    params: {permutations: 999}
    seeds: {base_seed: 2026, replicate: {range: 500}}
    let:
      <<: *size_checks
      # The rest is descriptive.
      rank_1_share: mean(cells().floor_1.rank == 1, by=["strength", "mode", "effect"])
      floor_1_delta_rate: >-
        mean(available(cells().floor_1.p_delta) <= 0.05, by=["strength", "mode", "effect"])
      floor_1_angle_rate: >-
        mean(available(cells().floor_1.p_angle) <= 0.05, by=["strength", "mode", "effect"])
      floor_1_shape_rate: >-
        mean(available(cells().floor_1.p_shape) <= 0.05, by=["strength", "mode", "effect"])
      floor_2_delta_rate: >-
        mean(available(cells().floor_2.p_delta) <= 0.05, by=["strength", "mode", "effect"])
      floor_2_angle_rate: >-
        mean(available(cells().floor_2.p_angle) <= 0.05, by=["strength", "mode", "effect"])
      floor_2_shape_rate: >-
        mean(available(cells().floor_2.p_shape) <= 0.05, by=["strength", "mode", "effect"])
    gates:
      delta_holds: all(delta_size <= delta_bound)
      angle_holds: all(angle_size <= angle_bound)
      shape_holds: all(shape_size <= shape_bound)
    outcomes: {pass: adopt_floor, fail: diagnose_floor_excess}
