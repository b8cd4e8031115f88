import numpy as np
import pandas as pd
from formulas import FORMULAS, IN_KDEPY

job = globals()["snakemake"]
values = pd.read_csv(job.input[0], usecols=[job.config["column"]]).iloc[:, 0].to_numpy()
x = np.linspace(*job.config["grid"])
kernel = job.wildcards.kernel
h = float(job.wildcards.h)
if len(values) < 10_000:
    density = FORMULAS[kernel]((x[:, None] - values) / h).mean(axis=1) / h
else:
    from KDEpy import FFTKDE

    name, sd = IN_KDEPY[kernel]
    density = FFTKDE(name, bw=h * sd).fit(values).evaluate(x)
pd.DataFrame({"x": x, "density": density}).to_csv(job.output[0], index=False)
