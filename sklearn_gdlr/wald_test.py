"""The result of `CoefficientTable.test_hypothesis`."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class WaldTest:
    """A Wald test of linear restrictions on the coefficients.

    Attributes
    ----------
    f_statistic, p_value : float
        The test statistic, and its upper tail probability in the F distribution.
    numerator_df : int
        The number of restrictions.
    denominator_df : float
        The residual degrees of freedom, or the number of clusters less 1.
    estimate, std_error, ci_lower, ci_upper : float or None
        For a single restriction, its linear combination, at the table's confidence
        level. Otherwise None.
    """

    f_statistic: float
    p_value: float
    numerator_df: int
    denominator_df: float
    estimate: float | None = None
    std_error: float | None = None
    ci_lower: float | None = None
    ci_upper: float | None = None

    def __repr__(self) -> str:
        test = (
            f"F({self.numerator_df}, {self.denominator_df:.10g}) = "
            f"{self.f_statistic:.4g}, p = {self.p_value:.3g}"
        )
        if self.estimate is None:
            return test
        return (
            f"{test}; estimate {self.estimate:.6g}, std error {self.std_error:.4g}, "
            f"interval [{self.ci_lower:.5g}, {self.ci_upper:.5g}]"
        )
