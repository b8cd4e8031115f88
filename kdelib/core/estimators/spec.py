"""The specification of an estimator, and its name in files and figures."""

from dataclasses import dataclass

from kdelib.text.formatting import format_shortest

AUTO = "auto"


@dataclass(frozen=True)
class EstimatorSpec:
    """`auto`, or a kernel/bandwidth pair."""

    kernel: str = AUTO
    bandwidth: float | str = AUTO
    """h, or the name of a selector."""
    adjust: float = 1
    """The factor by which h is multiplied."""
    shared: bool = False
    """Whether all groups get one h."""

    @property
    def is_auto(self) -> bool:
        """Whether this is the adaptive estimator."""
        return self.kernel == AUTO

    @property
    def name(self) -> str:
        """A unique name, such as `auto`, `gaussian_0.5` or `gaussian_sj_x0.5_shared`."""
        return self.bandwidth_name if self.is_auto else f"{self.kernel}_{self.bandwidth_name}"

    @property
    def bandwidth_name(self) -> str:
        """The name without the kernel, such as `sj_x0.5_shared`."""
        name = (
            self.bandwidth if isinstance(self.bandwidth, str) else format_shortest(self.bandwidth)
        )
        if self.adjust != 1:
            name += f"_x{format_shortest(self.adjust)}"
        if self.shared:
            name += "_shared"
        return name
