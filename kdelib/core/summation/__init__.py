"""Kernel sums that are exact to rounding error, at a cost nearly independent of the sample size.

Where a kernel is smooth, nearby values affect the sum only through a few of their moments.
The entry point, `kernel_sums.py`, chooses between two algorithms:

- The Gaussian is smooth everywhere, so fixed boxes can hold the moments (`gauss_transform.py`).
  They also give the selectors' sums over pairs (`pair_sums.py`). A large sample is compressed
  first (`compression.py`).
- Other kernels have breakpoints, which move with x. A tree of blocks (`tree.py`) can be split
  anywhere, and only the values next to a breakpoint are summed directly.
"""
