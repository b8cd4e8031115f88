"""kdelib beside its peers, in one run."""
