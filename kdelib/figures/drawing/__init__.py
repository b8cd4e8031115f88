"""Drawing primitives shared by the figure kinds. matplotlib is imported only inside functions."""
