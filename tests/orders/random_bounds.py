"""Seeded random statements, of which about half are true, and random families to try them on."""

from contextlib import suppress
from fractions import Fraction

from boundcalc.commands.prove.orders.family_search import Shape, Solution, _family
from boundcalc.commands.prove.orders.series import Unsettled

FACTORS = [
    *("mu", "lambda", "(mu+lambda)", "n", "1/n", "w^2", "abs(w)", "w", "gamma", "(gamma+lambda)", "sqrt(mu)"),
    *(
        "q(mu)",
        "q(lambda)",
        "(1-mu)",
        "(1-q(mu))",
        "exp(-n*mu)",
        "exp(-2*n*mu)",
        "exp(-n*lambda/2)",
        "q(mu/2)",
    ),
    *("min(1, n*mu)", "1/(1+n*mu)", "max(mu, 1/n)", "abs(mu-lambda)", "log(n)", "log(1+n*mu)", "log(1/mu)"),
    *(
        "if(J, 1, 0)",
        "if(K, 1, n*lambda)",
        "if(mu > 2/n, 1, mu)",
        "if(mu < lambda, 1, 0)",
        "(1-mu)^M",
        "(n-M)",
    ),
    *("inv1", "inv2", "keep", "fresh", "i", "1/i", "1/i^2", "log(i+1)", "2^(-i)", "mu^mu", "(2-mu-lambda)"),
]
TOTALS = ["joint", "ocl", "grcl", "replay", "projection", "joint.bias", "grcl.bias", "ocl.variance", "d", "n"]
TOTALS += ["grcl.variance", "replay.variance", "joint.variance", "sigma2", "1/n", "M", "log(n)"]
ASSUMPTIONS = [
    *("mu <= lambda", "mu <= 2*lambda", "lambda <= mu", "w^2 <= sigma2", "mu >= 1/n", "mu <= 1/2", "d <= n"),
    *("mu <= 1/i^2", "sum(w^2) <= 1", "M >= n/2", "mu >= log(n)/n", "n <= 5", "gamma <= mu", "sum(mu) = 1"),
]


def random_bound(source):
    """The right side is the left with a few changes, so that the two are often comparable."""
    factors = source.sample(FACTORS, source.randint(1, 3))
    changed = [factor for factor in factors if source.random() < 0.7] + source.sample(
        FACTORS, source.randint(0, 1)
    )
    left, right, extra = "*".join(factors), "*".join(changed or "1"), "*".join(source.sample(FACTORS, 2))
    one, other, third = source.sample(TOTALS, 3)
    bound = source.choice(
        [
            f"mu*{left} <~ mu*{right}",
            f"mu*{left} <~ mu*{right} + {extra}",
            f"sum({left}) <~ sum({right})",
            f"sum({left}) <~ sum({right}) + sum({extra})",
            f"sum({left}*{extra})^2 <~ sum(({right})^2)*sum(({extra})^2)",
            f"sum(mu*{left}) <~ {source.choice(['1', 'n', 'log(n)', 'd', '1/n'])}",
            f"{one} <~ {other} + {third}",
            f"{one} <~ {other}*(1 + {third}) + sum({extra})",
        ]
    )
    assume = source.sample(ASSUMPTIONS, source.choice([0, 0, 1, 2]))
    return {"bound": bound, "assume": assume, "reg": source.choice([None, None, "head", "topk", "none"])}


def random_bound_with_knobs(source):
    """A bound on a learner with knobs, or a random bound that is given some."""
    given = random_bound(source)
    shares = ["0", "1/2", "1/n", "n^(-1/2)", "1 - 1/n", "4/n"]
    knobs = {"average": source.choice(shares), "ridge": source.choice(["0", "1/n", "n^-2", "1", "n - 3"])}
    if source.random() < 0.7:
        small, large = source.sample(["average", "ocl", "grcl", "joint", "projection"], 2)
        part, factor = source.choice([".bias", ".variance"]), source.choice(["1", "n", "n^2"])
        rest = source.choice(["0", "sum(w^2)/n", "sigma2*d/n", "sum(gamma*w^2)", "sigma2", "sum(keep*w^2)"])
        given["bound"] = f"{small}{part} <~ {factor}*{large}{part} + {rest}"
        given["tasks"] = 2 if "keep" in rest else source.choice([2, 3])
    if given["reg"] in ("head", "topk"):
        knobs |= {"strength": source.choice(["1", "n", "1/n"]), "decay": source.choice(shares)}
    return given | {"knobs": knobs}


def random_family(source, question):
    """A family with random orders and constants. It may well break the hypotheses, or sum to more than 1."""
    while True:
        # A spectrum with an entry that is not positive cannot be filled up to 1. The search skips it too.
        with suppress(Unsettled):
            return _family(question, *_random_solution(source, question))


def _random_solution(source, question):
    def shape(powers, zero=0.0):
        if source.random() < zero:
            return Shape(sign=0)
        return Shape(Fraction(source.choice(powers)), Fraction(source.choice([0, 0, 0, 0, 1])))

    n = shape([0, 1, 1, 2])
    shapes = {
        ("n", None): n,
        ("sigma2", None): shape([0, -3, 3], 0.3),
        ("gamma of l2", None): shape([0, -1, -2, 1]),
    }
    shapes["M", None], shapes["n - M", None] = source.sample(
        [n, source.choice([n, Shape(), Shape(sign=0)])], 2
    )
    groups = source.randint(1, 2)
    for group in range(groups):
        count = shapes["count", group] = Shape(Fraction(source.choice([0, 0, 1, 2])))
        shapes["i", group] = Shape(count.a + source.choice([0, 0, 1]))
        shapes["w", group] = shape([0, -2, 2], 0.2)._replace(sign=source.choice([1, 1, -1, 0]))
        shapes["gamma", group] = shape([0, -1, -2, -3, 1], 0.2)
        for chance in question.chances:
            shapes[chance, group] = shape([-count.a, -count.a - 1, -max(n.a, count.a), -n.a - 2], 0.1)
            shapes[f"1 - {chance}", group] = source.choice(
                [Shape(), Shape(), Shape(Fraction(-1)), Shape(sign=0)]
            )
            if shapes[chance, group] != Shape():
                shapes[f"1 - {chance}", group] = Shape()
    ranked = [
        frozenset(kind for kind in ("top", "projected") if source.random() < 0.4) for _ in range(groups)
    ]
    constants = {key: Fraction(source.choice([1, 1, 1, 2, 3]), source.choice([1, 2, 4])) for key in shapes}
    constants["n", None] += 2 * (n == Shape())
    return Solution(shapes, ranked), constants
