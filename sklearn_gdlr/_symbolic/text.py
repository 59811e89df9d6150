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
    if name.isidentifier() and "·" not in name:
        return name
    return f"`{name.replace('`', '``')}`"


def escape_latex(text: str) -> str:
    """Return math-mode LaTeX that displays `text` literally."""
    return rf"\mathrm{{{text.translate(_LATEX_ESCAPES)}}}"


def format_term(term: Sequence[int], labels: Sequence[str]) -> str:
    """Return a product of variables, such as "a²·b"."""
    factors = []
    for index, power in Counter(term).items():
        exponent = str(power).translate(_SUPERSCRIPTS) if power > 1 else ""
        factors.append(labels[index] + exponent)
    return "·".join(factors)


def format_latex_term(term: Sequence[int], labels: Sequence[str]) -> str:
    """Return a product of variables in LaTeX."""
    factors = []
    for index, power in Counter(term).items():
        exponent = f"^{{{power}}}" if power > 1 else ""
        factors.append(escape_latex(labels[index]) + exponent)
    return r" \cdot ".join(factors)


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
        plus, minus = (" + ", " - ") if parts else ("", "-")
        sign = minus if value < 0 else plus
        parts.append(f"{sign}{format_number(abs(value))}{times}{term}")
    return "".join(parts) or "0"
