"""Look up terms by name, and the dummies that an encoded column stands for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from sklearn_gdlr._estimator.messages import join_names

# For each encoded column, its sets of dummy terms: the main effects, and those of each
# interaction. The flag tells whether a set has a term for every category.
type DummySets = dict[str, list[tuple[list[str], bool]]]

MAX_LISTED_TERMS = 12
_MAX_SUGGESTION_CANDIDATES = 1000


def list_names(terms: str | Iterable[str]) -> list[str]:
    """Return the distinct names in `terms`."""
    is_collection = isinstance(terms, Iterable) and not isinstance(terms, str)
    names = list(terms) if is_collection else [terms]
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"terms must be one or more names of terms. Got {terms!r}.")
    return list(dict.fromkeys(map(str, names)))


def expand_names(names: list[str], dummy_sets: DummySets) -> list[str]:
    """Replace the name of each encoded column with those of its dummies."""
    expanded = []
    for name in names:
        for dummies, _ in dummy_sets.get(name, [([name], False)]):
            expanded += dummies
    return list(dict.fromkeys(expanded))


def find_terms(names: Iterable[str], terms: Sequence[str]) -> list[int]:
    """Return the index of each name in `terms`."""
    indices = {term: index for index, term in enumerate(terms)}
    counts = Counter(terms)
    for name in names:
        if counts[name] > 1:
            raise ValueError(f"Several terms are named {name!r}. Rename the column.")
        if name not in indices:
            similar = get_close_matches(name, terms[:_MAX_SUGGESTION_CANDIDATES])
            listed = join_names(similar or list(terms), MAX_LISTED_TERMS)
            raise ValueError(
                f"There is no term {name!r}. The terms include {listed}. If the table "
                "was computed with terms=, it has only those."
            )
    return [indices[name] for name in names]


def select_dummy_sets(dummy_sets: DummySets, terms: list[str]) -> DummySets:
    """Return the encoded columns that have all of their dummies in `terms`."""
    selected = set(terms)
    return {
        name: sets
        for name, sets in dummy_sets.items()
        if all(selected.issuperset(dummies) for dummies, _ in sets)
    }
