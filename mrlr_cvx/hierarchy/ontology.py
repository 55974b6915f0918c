"""Sets of classes from their terms in the Cell Ontology."""

from collections.abc import Hashable, Mapping
from typing import Any

from mrlr_cvx.messages import listing


def ontology_sets(terms: Mapping[Hashable, str]) -> dict[Hashable, list[Hashable]]:
    """A set for each term that is above two or more of the classes, but not above all.

    The ontology is no tree: a beta cell is also a "protein secreting cell". So the most specific
    terms go first, and a term is passed over if it crosses or repeats one that was taken.
    """
    from cellxgene_ontology_guide.ontology_parser import OntologyParser  # The ontology extra.

    parser = OntologyParser()
    ids = {name: str(term).strip().upper().replace("_", ":") for name, term in terms.items()}
    if wrong := sorted({term for term in ids.values() if not _is_cell_type(parser, term)}):
        raise ValueError(
            f"{listing(wrong)}: no such id in the Cell Ontology. They look like CL:0000084."
        )
    below: dict[str, list[Hashable]] = {}
    for name, term in ids.items():
        current = parser.get_term_replacement(term) or term
        for above in parser.get_term_ancestors(current, include_self=True):
            below.setdefault(above, []).append(name)
    taken: dict[str, frozenset[Hashable]] = {}
    for term in sorted(below, key=lambda term: (-len(parser.get_term_ancestors(term)), term)):
        members = frozenset(below[term])
        fits = all(
            not members & other or members < other or members > other for other in taken.values()
        )
        if 1 < len(members) < len(ids) and fits:
            taken[term] = members
    outer_first = sorted(taken, key=lambda term: -len(taken[term]))
    names = {term: parser.get_term_label(term) for term in outer_first}
    return {
        f"{name} ({term})" if name in terms else name: below[term] for term, name in names.items()
    }


def _is_cell_type(parser: Any, term: str) -> bool:
    return term.startswith("CL:") and term[3:].isdigit() and parser.is_valid_term_id(term)
