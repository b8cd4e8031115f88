"""Run a task for each line `task path` of standard input, and then print the line `done`.

DABEST pins older NumPy, pandas and matplotlib, so this runs in an environment of its own.
"""

import io
import sys
from functools import cache

import dabest
import matplotlib.pyplot as plt
import pandas as pd
from tableone import TableOne


def draw_paired_effect(table: pd.DataFrame) -> None:
    data = dabest.load(table, idx=("before", "after"), paired="baseline", id_col="id")
    figure = data.mean_diff.plot(delta_dot=False)  # that swarm takes minutes for 5,000 pairs
    figure.savefig(io.BytesIO(), format="png", dpi=300)
    plt.close(figure)


def build_table_one(table: pd.DataFrame) -> None:
    continuous = ["carat", "depth", "table", "price"]
    categorical = ["color", "clarity"]
    columns = continuous + categorical
    TableOne(table, columns, categorical, groupby="cut", nonnormal=continuous, pval=True).tabulate()


TASKS = {"paired_effect": draw_paired_effect, "table_one": build_table_one}
read_table = cache(pd.read_csv)

for line in sys.stdin:
    task, path = line.strip().split(" ", 1)
    TASKS[task](read_table(path))
    print("done", flush=True)
