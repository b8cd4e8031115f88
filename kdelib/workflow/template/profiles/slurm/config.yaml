# snakemake --workflow-profile slurm
executor: slurm
