"""Stochastic gradient descent on an ill-conditioned least-squares problem."""

import numpy as np

import ledger

FEATURES, EXAMPLES, BATCH = 40, 1024, 32


def main(cell: ledger.Cell) -> dict[str, float]:
    p = cell.params
    random = np.random.default_rng(p["seed"])
    x = random.normal(size=(EXAMPLES, FEATURES)) * np.geomspace(1, 0.03, FEATURES)
    y = x @ random.normal(size=FEATURES) + random.normal(0, 0.1, EXAMPLES)
    weights, velocity = np.zeros((2, FEATURES))
    momentum = 0.0 if p["method"] == "plain" else 0.9
    for epoch in range(1, p["epochs"] + 1):
        for batch in random.permutation(EXAMPLES).reshape(-1, BATCH):
            ahead = weights + momentum * velocity if p["method"] == "nesterov" else weights
            gradient = x[batch].T @ (x[batch] @ ahead - y[batch]) / BATCH
            velocity = momentum * velocity - p["rate"] * gradient
            weights = weights + velocity
        loss = float(np.mean((x @ weights - y) ** 2))
        cell.report(epoch, loss=loss)
        print(f"epoch {epoch:3}  loss {loss:.5f}")
    return {"loss": loss}
