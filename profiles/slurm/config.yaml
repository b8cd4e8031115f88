# snakemake --workflow-profile slurm
# This takes the place of profiles/default. It needs snakemake-executor-plugin-slurm.
executor: slurm
jobs: 20 # Slurm jobs in the queue at once
max-jobs-per-timespan: 5/1s
group-components: [densities=50] # pairs in one Slurm job
cores: 1 # for each Slurm job: its pairs take turns, so their memory is not summed
latency-wait: 60 # seconds for an output to appear on a network file system
scheduler: greedy
quiet: [host, reason]
# default-resources: {slurm_account: NAME, slurm_partition: NAME}
