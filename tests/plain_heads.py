"""The learners on real labels, each written out from its definition, and made-up features to try them on."""

import numpy as np


def clusters(seed, tasks=2, rows=120, columns=12, classes=2, noise=1.0):
    """Features and labels in which every task brings new classes."""
    random = np.random.default_rng(seed)
    means = 1.5 * random.normal(size=(tasks * classes, columns))
    scales = noise * np.geomspace(3, 0.5, columns)
    labels = [task * classes + random.integers(classes, size=rows) for task in range(tasks)]
    return [5 + means[y] + scales * random.normal(size=(rows, columns)) for y in labels], labels


def plain_scores(features, targets, method, size, ridge):
    """The function from features to scores after the last task. `targets` has a column for each output."""
    n, centre = len(features[0]), features[0].mean(axis=0)
    constant = np.sqrt(np.mean(np.sum((features[0] - centre) ** 2, axis=1)))

    def inputs(x):
        return np.column_stack([x - centre, np.full(len(x), constant)])

    tasks, d = [(inputs(x), y) for x, y in zip(features, targets, strict=True)], len(centre) + 1
    if method == "joint":
        tasks = [tuple(map(np.vstack, zip(*tasks, strict=True)))]
    w, sigma, stored = np.zeros((d, targets[0].shape[1])), np.zeros((d, d)), []
    for x, y in tasks:
        rows, labels = map(np.vstack, zip((x, y), *stored, strict=True))
        system = rows.T @ rows / n + ridge * np.eye(d)
        free = np.eye(d)
        if method == "projection":
            values, vectors = np.linalg.eigh(sigma)
            free = vectors[:, values < 1e-9]
        else:
            system += sigma
        w = w + free @ np.linalg.solve(free.T @ system @ free, free.T @ rows.T @ (labels - rows @ w) / n)
        total = sigma + x.T @ x / n
        if method == "diagonal":
            sigma = np.diag(np.diag(total))
        elif method == "l2":
            sigma = size * np.eye(d)
        elif method == "replay":
            chosen = np.random.default_rng(0).permutation(len(x))[:size]
            stored.append((x[chosen], y[chosen]))
        elif method != "joint":
            u, s, _ = np.linalg.svd(total)
            sigma = (u[:, :size] * s[:size]) @ u[:, :size].T
    return lambda x: inputs(x) @ w


def plain_gap(features, labels, n, rank, ridge, draws):
    """By how much the top k is behind joint learning in mean held-out accuracy, on draws of its own."""
    random, gaps = np.random.default_rng(99), []
    columns = np.eye(max(map(max, labels)) + 1)
    for _ in range(draws):
        orders = [random.permutation(len(x)) for x in features]
        train = [
            [a[order[:n]] for a, order in zip(arrays, orders, strict=True)] for arrays in (features, labels)
        ]
        fits = [
            plain_scores(train[0], [columns[y] for y in train[1]], m, rank, ridge) for m in ("joint", "topk")
        ]
        for x, y, order in zip(features, labels, orders, strict=True):
            joint, topk = (np.mean(fit(x[order[n:]]).argmax(axis=1) == y[order[n:]]) for fit in fits)
            gaps.append(joint - topk)
    return np.mean(gaps)
