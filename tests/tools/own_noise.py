"""The table of docs/noise.md: own_noise.py FILE...

The files are quantizations of one model that takes scores of 5 levels. Each is served with the usual flags, and with
flags that choose other kernels, and the server's answers to 16 plain requests are held against the reference.
"""

import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

from systemone_conformance.comparison.compare import Comparison, samples_in
from systemone_conformance.comparison.noise import FLOORS, biases, scatter
from systemone_conformance.core.options import Options
from systemone_conformance.core.terminal import table
from systemone_conformance.oracle.noise import plain_floor, plain_requests
from systemone_conformance.oracle.opening import open_model
from systemone_conformance.targets.choosing import choose_target
from systemone_conformance.targets.target import Launch
from systemone_reference import respond

FLAGS = {"usual": (), "other kernels": ("-fa", "off", "--no-repack", "-ub", "16")}


def served(path, flags, requests):
    server = choose_target(Options(flags=flags)).start(Launch(path))
    try:
        return [server.client.ask(request.encode()) for request in requests]
    finally:
        server.stop()


def samples(expected, got):
    return samples_in(Comparison(*pair) for pair in zip(expected, got, strict=True))


def least_found(right, floor, change):
    """The first step of 0.001 at which a change to a right server's scores is a bias."""
    changed = ((n / 1000, [replace(each, got=change(each.got, n / 1000)) for each in right]) for n in count(1))
    return next(size for size, wrong in changed if biases(wrong, floor))


def sharper(scores, size):
    return tuple(score * (1 + size) for score in scores)


def biased(scores, size):
    return tuple(score + size * ((level == 0) - 1 / len(scores)) for level, score in enumerate(scores))


def main(paths):
    columns, answers, floors = {}, {}, {}
    for path in paths:
        with open_model(path) as model:
            floors[path], requests = plain_floor(model), plain_requests(model.family.name, "score", 5)
            answers[path] = [respond(model, request) for request in requests]
        floor = floors[path].here
        column = columns[path] = {"floor, here": f"{floor:.2g}", "floor, elsewhere": f"{floors[path].elsewhere:.2g}"}
        for name, flags in FLAGS.items():
            right = samples(answers[path], served(path, flags, requests))
            column[f"{name}: widest gap, of {FLOORS} floors"] = f"{max(each.gap for each in right) / floor:.1f}"
            column[f"{name}: biases"] = len(biases(right, floor))
        column["least factor found"] = f"{1 + least_found(right, floor, sharper):.3f}"
        column["least bias found"] = least_found(right, floor, biased)
    for path in paths:
        for other in paths:
            wrong, floor = samples(answers[path], answers[other]), floors[path].here
            fails = biases(wrong, floor) or max(each.gap for each in wrong) > FLOORS * floor
            found = f"{scatter(wrong) / floor:.1f} floors, {'fails' if fails else 'passes'}"
            columns[path][f"with the answers of {other.name}"] = found
    rows = [[name, *(column[name] for column in columns.values())] for name in columns[paths[0]]]
    print(table(["", *(path.name for path in paths)], rows))


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
