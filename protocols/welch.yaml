# yaml-language-server: $schema=.ledger/protocol.schema.json
# A small study to run, and then to edit into your own:  ledger run welch.yaml
name: welch
question: When the smaller group varies more, does Welch's t test keep its 5% size where Student's fails?
document: welch.md                      # prose, frozen with the plan
limits:
  - Normal data with groups of 10 and 30; says nothing about skewed data, or about power.
code: [welch.py]                        # default: the whole git work tree, else this folder

stages:
  confirm:
    run: welch:main                     # or  command: python train.py --seed {seed}
    params: {small: 10, large: 30, trials: 20000}
    grid:                               # each combination, with each seed, is one cell
      test: [student, welch]
      spread: [1, 2, 4]
    seeds: {seed: [101, 102, 103, 104, 105, 106, 107, 108]}
    metrics: [false_positives]          # in percent
    gpus: 0
    let:
      welch: cells(test="welch").false_positives
      excess: >-
        cells(test="student", spread=[2, 4]).false_positives
        - cells(test="welch", spread=[2, 4]).false_positives
      mean_rate: mean(cells().false_positives, by=["test", "spread"])
    gates:                              # the pass marks, fixed before any result exists
      finishes: all(cells().state == "ok")
      welch_holds_its_size: all(upper_bound(welch, 0.95, by=["spread"]) <= 6)
      student_is_worse_in_every_seed: all(excess > 0)
      by_five_points: all(lower_bound(excess, 0.95, by=["spread"]) >= 5)
    outcomes: {pass: use_welch, fail: undecided}
