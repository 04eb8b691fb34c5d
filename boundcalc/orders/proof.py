"""The proof of a bound: the orders of a counterexample would have to solve facts that have no solution."""

from dataclasses import replace

from boundcalc.language.tree import ONE, ZERO, Expression, Node
from boundcalc.orders.encoding import Encoding, Group
from boundcalc.orders.logic import Solver, Truth, negation, unknown_number
from boundcalc.orders.question import Question, Side, is_nonnegative
from boundcalc.orders.sizes import Size
from boundcalc.theory.learners import LEARNERS
from boundcalc.theory.statements.statement import Statement


def terms_to_cover(question: Question, side: Expression) -> dict[Expression, Question]:
    """A question for each term of the small `side`, since a sum is covered if each of its terms is.

    The side is in the users' language, and so are the keys. It stays whole if its terms could cancel.
    """
    terms = {term: question.plain(term) for term in _summands(side)}
    if not all(map(is_nonnegative, terms.values())):
        terms = {side: question.small}
    return {term: replace(question, small=plain) for term, plain in terms.items()}


def _summands(tree: Expression) -> list[Expression]:
    if isinstance(tree, Node) and tree.op == "+":
        return [summand for part in tree.args for summand in _summands(part)]
    return [f"{tree}.bias", f"{tree}.variance"] if tree in LEARNERS else [tree]


def uncovered_terms(case: Statement, side: Side, deadline: float) -> dict[Expression, Question]:
    """The terms of the small side for which no proof is found. With none, that side of the case is proved."""
    small = case.expanded(case.left if side == "upper" else case.right)
    terms = terms_to_cover(Question.of(case, side), small)
    return {term: question for term, question in terms.items() if not is_proved(question, deadline)}


def is_proved(question: Question, deadline: float) -> bool:
    """Whether small ≲ large is proved. False shows nothing. Raises OutOfTime at the `deadline`."""
    if not _has_solution(question, deadline, by_blocks=False):
        return True
    by_blocks = "i" in question.parts and bool(question.large_sums())
    return by_blocks and not _has_solution(question, deadline, by_blocks=True)


def is_vacuous(question: Question, deadline: float) -> bool:
    """Whether it is proved that no problem meets the hypotheses: they imply 1 ≲ 0."""
    return is_proved(replace(question, small=ONE, large=ZERO), deadline)


def why_open(question: Question, deadline: float) -> str:
    """The likely reason that a question has neither a proof nor a counterexample."""
    encoding = _encoding(question, by_blocks=False)
    small, large = (encoding.size(side, encoding.groups[0]) for side in (question.small, question.large))
    solver = Solver(deadline)
    solver.add(*encoding.facts)
    if solver.is_satisfiable(large.negative):
        return "the side that should be large may be negative; use max(0, ...), or move what it subtracts"
    if solver.is_satisfiable(small.infinite, negation(large.infinite)):
        return "the side that should be small may be infinite or undefined; rule that out with --assume"
    return (
        "the orders leave room for a counterexample, but no family was confirmed; this happens where terms "
        "cancel, where constants matter at a tie, and where a sum over i grows only like a logarithm"
    )


def _has_solution(question: Question, deadline: float, by_blocks: bool) -> bool:
    encoding, solver = _encoding(question, by_blocks), Solver(deadline)
    violation = encoding.violation()
    solver.add(violation, *encoding.facts)
    if not solver.is_satisfiable():
        return False
    solver.add(*encoding.tower_comparisons())
    return solver.is_satisfiable()


def _encoding(question: Question, by_blocks: bool) -> Encoding:
    """Groups of its own for each sum that has to be large, with the facts that bound the sum by them."""
    sums = question.large_sums()
    needed = len(sums) * (3 if by_blocks else 1) + question.pointwise
    encoding = Encoding(question, max(1, needed))
    groups = reversed(encoding.groups)  # the first is that of a statement about one coordinate
    for total in sums:
        encoding.facts.append(_rests_on_one_group(encoding, total, next(groups)))
        if by_blocks:
            encoding.facts += _rests_on_two_blocks(encoding, total, next(groups), next(groups))
    return encoding


def _rests_on_one_group(encoding: Encoding, total: Expression, group: Group) -> Truth:
    """Lemma 2 of docs/orders.md: some group's share is of the order of the whole sum."""
    return encoding.size(total, None).within(encoding.share(total, group))


def _rests_on_two_blocks(encoding: Encoding, total: Expression, peak: Group, edge: Group) -> list[Truth]:
    """Lemma 3 of docs/orders.md, on the blocks 2^j ≤ i < 2^(j+1), in each of which a group has c ≲ i.

    The sum is at most that of the `peak` block times 1 + m, where an `edge` block lies m blocks away and
    has at least 2^(−m/K) times the peak's sum.
    """
    peak_place, edge_place = encoding.size("i", peak), encoding.size("i", edge)
    distance, log_distance = abs(peak_place.log - edge_place.log), unknown_number()
    encoding.tower(distance, log_distance)
    peak_sum, edge_sum = encoding.share(total, peak), encoding.share(total, edge)
    return [
        peak.count.within(peak_place),
        edge.count.within(edge_place),
        encoding.size(total, None).within(peak_sum * Size(log_distance)),
        peak_sum.within(edge_sum * Size(distance * (ONE / encoding.steepness))),
    ]
