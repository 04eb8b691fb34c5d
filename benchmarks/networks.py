"""One permuted seed of `train`, beside plain PyTorch. It needs the extra `networks`.

Usage: python benchmarks/run.py networks
"""

import sys
import time

from processes import run

import boundcalc
from boundcalc.commands.train.result import BATCH

ALL_BUT_FULL = "ocl,topk,sketch,diagonal,replay,joint"


def plain_training(steps):
    """The usual loop on the same network and images, with no penalty, no replay and no scoring."""
    import torch

    from boundcalc.commands.train.experiment import residual_mlp
    from boundcalc.commands.train.images import bundled_digits

    torch.set_num_threads(1)
    images, labels = map(torch.from_numpy, bundled_digits().train)
    inputs = torch.nn.functional.avg_pool2d(images, 2).flatten(1)
    model = residual_mlp()
    adam = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(steps * BATCH // len(labels)):
        for batch in torch.randperm(len(labels)).split(BATCH):
            adam.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs[batch]), labels[batch]).backward()
            adam.step()


def measure():
    whole = run([sys.executable, "-m", "boundcalc", "train", "--runs", "1"])
    yield "train, one permuted seed with every learner: MB", whole.megabytes, "under 1000"

    plain_training(40)  # the first optimiser imports much
    start = time.process_time()
    result = boundcalc.train(methods=ALL_BUT_FULL, runs=1)
    ours = time.process_time() - start
    trainings = 1 + len(result.rows)  # task 1, and task 2 for each learner
    plain_training(trainings * result.settings.epochs * result.training_images // BATCH)
    plain = time.process_time() - start - ours
    yield "the same without the full Σ / plain PyTorch for as many steps, CPU time", ours / plain, "at most 2"
