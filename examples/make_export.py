"""Write export.csv, a SIMULATED survey export for docs/tutorial.md. No real person gave these answers."""

import csv
from pathlib import Path

import numpy as np

SHARES = {"climate": [0.7, 0.2, 0.1], "financial": [0.3, 0.6, 0.1]}  # of each slope
SLOPES = [7, -5, 0]
TIMES = np.arange(1, 11)

rng = np.random.default_rng(1)
header = ["ResponseId", "Finished", "context", *(f"decade_{t}" for t in TIMES)]
questions = ["Response ID", "Finished", "Context", *(f"Emissions in decade {t} (simulated)" for t in TIMES)]
rows: list[list] = [header, questions, [f'{{"ImportId":"{name}"}}' for name in header]]
for j in range(83):
    context = list(SHARES)[j % 2]
    line = rng.normal(90, 5) + rng.choice(SLOPES, p=SHARES[context]) * TIMES
    answers = rng.normal(line, rng.uniform(2, 5)).round().astype(int).tolist()
    finished = j < 80
    if not finished:
        answers[3:] = [""] * 7
    elif j % 20 == 0:
        answers[4] = -99  # skipped
    rows.append([f"R_sim{j + 1:02}", int(finished), context, *answers])

with Path("export.csv").open("x", newline="") as file:
    csv.writer(file).writerows(rows)
