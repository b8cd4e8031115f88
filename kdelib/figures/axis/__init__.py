"""Tick schemes: the candidate tick positions and the label format of each kind of axis."""
