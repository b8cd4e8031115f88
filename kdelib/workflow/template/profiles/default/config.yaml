# Snakemake applies these without a flag. They change the speed, never the results.
force-use-threads: true # not a new Snakemake process for each job
max-jobs-per-timespan: 100/0s # the rate limiter's timer would add a second to each run
scheduler: greedy
scheduler-subsample: 8 # choosing among all waiting jobs is quadratic in a large sweep
quiet: [host, reason] # `--verbose` shows each job, as does the log in .snakemake/log/
