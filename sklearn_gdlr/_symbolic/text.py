"""Turn names and terms into text and LaTeX. A name is never interpreted as markup."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{} "}
    | {"\\": r"\backslash ", "^": r"\hat{}", "~": r"{\sim}", "-": r"\text{-}"}
    | {"<": "{<}", ">": "{>}", "'": r"\text{'}", "\n": r"\ "}
)


def quote_name(name: str) -> str:
    """Return the name, in backticks if it could be read as a number or a formula."""
    return (
        name
        if name.isidentifier() and "·" not in name
        else f"`{name.replace('`', '``')}`"
    )


def escape_latex(text: str) -> str:
    """Return math-mode LaTeX that displays `text` literally."""
    return rf"\mathrm{{{text.translate(_LATEX_ESCAPES)}}}"


def format_term(term: Sequence[int], labels: Sequence[str]) -> str:
    """Return a product of variables, such as "a²·b"."""
    return "·".join(
        f"{labels[j]}{str(power).translate(_SUPERSCRIPTS) if power > 1 else ''}"
        for j, power in Counter(term).items()
    )


def format_latex_term(term: Sequence[int], labels: Sequence[str]) -> str:
    """Return a product of variables in LaTeX."""
    return r" \cdot ".join(
        escape_latex(labels[j]) + f"^{{{power}}}" * (power > 1)
        for j, power in Counter(term).items()
    )


def format_latex_number(text: str) -> str:
    """Convert a formatted number such as "1e-05" to LaTeX."""
    mantissa, _, exponent = text.partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def format_sum(
    constant: float,
    terms: Iterable[tuple[float, str]],
    format_number: Callable[[float], str],
    times: str,
) -> str:
    """Return constant + Σ coefficient × term, without a zero constant."""
    parts = [format_number(constant)] if constant else []
    for value, term in terms:
        signs = (" + ", " - ") if parts else ("", "-")
        parts.append(f"{signs[int(value < 0)]}{format_number(abs(value))}{times}{term}")
    return "".join(parts) or "0"
