"""The report's figures, as a competent user would draw them with seaborn."""

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

INCHES = 170 / 25.4


def save_figure(figure: Figure, name: str) -> None:
    for extension in ("png", "pdf"):
        figure.savefig(f"{name}.{extension}", dpi=300)
    plt.close(figure)


table = pd.read_csv("../stones.csv")
for column in ("carat", "depth", "table", "price"):
    for group in ("cut", "color", "clarity"):
        figure, ax = plt.subplots(figsize=(INCHES, 3.5), layout="tight")
        sns.kdeplot(table, x=column, hue=group, common_norm=False, ax=ax)
        save_figure(figure, f"{column}-{group}-density")
        facets = sns.FacetGrid(table, col=group, col_wrap=3, height=1.6, aspect=INCHES / 3 / 1.6)
        save_figure(facets.map_dataframe(sns.kdeplot, x=column).figure, f"{column}-{group}-facets")
