import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from formulas import FORMULAS

job = globals()["snakemake"]
kernels = list(dict.fromkeys(kernel for kernel, _ in job.config["pairs"]))
figure, axes = plt.subplots(len(kernels), 2, figsize=(6.7, 7), sharex="col", sharey="col")
u = np.linspace(-3, 3, 601)
for kernel, (left, right) in zip(kernels, axes, strict=True):
    sns.lineplot(x=u, y=FORMULAS[kernel](u), ax=left, estimator=None)
    left.set(title=f"{kernel.title()} kernel", xlabel="u", ylabel="k(u)")
    right.set_title(f"{kernel.title()} KDE")
for (kernel, _), table in zip(job.config["pairs"], job.input, strict=True):
    ax = axes[kernels.index(kernel), 1]
    sns.lineplot(pd.read_csv(table), x="x", y="density", ax=ax, estimator=None)
figure.tight_layout()
figure.savefig(job.output[0], dpi=300)
