from kdelib.workflow import SNAKEFILE


include: SNAKEFILE


rule all:
    input:
        rules.results.input,
