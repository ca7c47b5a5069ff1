name: momentum
question: On ill-conditioned least squares, does momentum reach a lower loss than plain descent?
limits: [One synthetic problem with 40 features.]
code: [descent.py]
stages:
  screen:
    role: development
    run: descent:main
    params: {epochs: 30}
    grid:
      method: [plain, heavy-ball, nesterov]
      rate: [0.003, 0.01, 0.03, 0.7, 3]
    seeds: {seed: [1, 2, 3, 4, 5, 6, 7, 8]}
    metrics: [loss]
    gpus: 0
    let:
      plain: cells(method="plain", rate=0.01).loss
      nesterov: cells(method="nesterov", rate=0.01).loss
    gates:
      helps_in_every_seed: all(nesterov < plain)
      halves_the_loss: upper_bound(nesterov / plain, 0.95) <= 0.5
      near_the_noise: mean(nesterov) <= 0.015
      never_diverges: all(finite(cells(rate=[0.7, 3]).loss))
  confirm:
    after: [screen]
    run: descent:main
    params: {epochs: 30, rate: 0.7}
    grid: {method: [plain, nesterov]}
    seeds: {seed: [11, 12, 13, 14, 15]}
    metrics: [loss]
    gpus: 0
    gates:
      helps: all(cells(method="nesterov").loss < cells(method="plain").loss)
