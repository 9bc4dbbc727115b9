"""The fitted model. Its methods ask a `Query`, as the command and the service do."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from os import PathLike
from typing import Any, Literal, Never, NotRequired, TypedDict

import numpy as np

from pet.decisions.policy import describe_policy
from pet.decisions.policy_file import PolicyTerms
from pet.errors import Caution, PetWarning, listed
from pet.explanations.summary import size_in_words
from pet.model.predictor import Predictor
from pet.model.storage import read, save
from pet.scoring.options import parse_options
from pet.scoring.pricing import make_policy
from pet.scoring.query import Query
from pet.scoring.results import Results
from pet.tables.encoding import encode
from pet.tables.rows import Rows

Table = Any  # a pandas, polars or Arrow table, a list of dicts, a dict of columns or a 2-D array
Priors = Mapping[Any, float]
CostMatrix = Mapping[str, Mapping[Any, float | Mapping[str, Any]]]
ReasonsOptions = TypedDict(
    "ReasonsOptions",
    {"class": Any, "top": NotRequired[int], "direction": NotRequired[Literal["up", "down"] | None]},
)
Capacity = Mapping[str, float | str]


def _caution(remark: str) -> None:
    if isinstance(remark, Caution):
        warnings.warn(remark, PetWarning, stacklevel=6)


class Model(Predictor):
    """A fitted model, which never changes. Get one from a classifier's `model_`, from `pet.load`
    or from `registry.load_model`. Its `classes` are text, and `schema` lists its features.

    >>> import pet
    >>> ages, outcomes = {"age": [20, 25, 30, 50, 55, 60]}, ["bad"] * 3 + ["good"] * 3
    >>> model = pet.learner("c4.4").fit(ages, outcomes).model_
    >>> model
    <pet.Model c4.4: 1 trees, 1 features, classes ['bad', 'good']>

    The examples of its methods use this model.
    """

    def __repr__(self) -> str:
        size = f"{self.forest.n_trees} trees, {len(self.schema.features)} features"
        return f"<pet.Model {self.method}: {size}, classes {list(self.classes)}>"

    def _repr_html_(self) -> str:
        facts = {
            "Method": self.method,
            "Size": size_in_words(self),
            "Classes": listed(self.classes, 30),
            "Features": listed(self.schema.names, 100),
            "Constraints": str(self.constraints or "none"),
            "Policy": " ".join(describe_policy(self)) or "none",
        }
        rows = "".join(
            f'<tr><th>{name}</th><td style="text-align: left">{escape(text)}</td></tr>'
            for name, text in facts.items()
        )
        # These classes stop a notebook from reading the text between two $ signs as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore">{rows}</table>'

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model into the folder `path`, for `pet.load`."""
        save(self, path)

    def predict_proba(
        self, rows: Table, *, priors: Priors | None = None, strict: bool = False
    ) -> np.ndarray:
        """The probabilities, (rows, classes), in the order of `classes`. `score` explains the
        options, and gives the warnings too.

        >>> model.predict_proba([{"age": 22}]).round(2).tolist()
        [[0.8, 0.2]]
        """
        if priors is not None:
            return self.score(rows, priors=priors, strict=strict).probabilities
        encoded = encode(self.schema, Rows(rows, self.schema.kinds), strict)
        encoded.raise_first_fault()
        return self.estimate_encoded(encoded)[1]

    def score(
        self,
        rows: Table,
        *,
        id: str | None = None,
        keep: Sequence[str] | None = None,
        strict: bool = False,
        rejects: bool = False,
        priors: Priors | None = None,
        evidence: bool = False,
        reasons: ReasonsOptions | None = None,
        **unknown: Never,
    ) -> Results:
        """Each row's class probabilities, with its warnings.

        Args:
            rows: A table with every feature, by name.
            id: A column to copy into each result.
            keep: Further columns to copy, under their own names.
            strict: Whether a warning, such as an unseen category, is an error.
            rejects: Whether to list bad rows in the results' `rejects`, and answer the rest.
            priors: The class frequencies where the model is used, if not those of training.
            evidence: Whether to add the training data behind each answer, and a plausible range.
            reasons: `{"class": "bad", "top": 3}` adds the features that moved that class most;
                with `"direction": "up"` or `"down"`, only those that moved it that way.

        >>> model.score([{"age": 22, "name": "A-1"}], id="name").to_frame().row(0, named=True)
        {'index': 0, 'id': 'A-1', 'p_bad': 0.8, 'p_good': 0.2, 'warnings': None}
        """
        return self._answer("score", locals())

    def rank(
        self,
        rows: Table,
        class_: Any,
        *,
        top: int | None = None,
        value: str | None = None,
        group: str | None = None,
        budget: float | None = None,
        cost: str | None = None,
        net: bool = False,
        id: str | None = None,
        keep: Sequence[str] | None = None,
        strict: bool = False,
        rejects: bool = False,
        priors: Priors | None = None,
        evidence: bool = False,
        reasons: ReasonsOptions | None = None,
        **unknown: Never,
    ) -> Results:
        """The rows most likely to be of `class_`, best first. It takes the options of `score` too.

        Args:
            top: How many rows to keep, in each group.
            value: A column to multiply the probability by, to rank by expected value.
            group: A column within each of whose values to rank.
            budget: List the rows with the most expected value that this amount buys.
            cost: The column of what each row takes from `budget`.
            net: Whether to subtract `cost` from the expected value, and list only rows that gain.

        >>> model.rank([{"age": 58}, {"age": 22}], "bad", top=1).index.tolist()
        [1]
        """
        return self._answer("rank", locals())

    def leaves(
        self,
        rows: Table,
        *,
        rules: bool = False,
        correction: bool = False,
        id: str | None = None,
        keep: Sequence[str] | None = None,
        strict: bool = False,
        rejects: bool = False,
        priors: Priors | None = None,
        evidence: bool = False,
        reasons: ReasonsOptions | None = None,
        **unknown: Never,
    ) -> Results:
        """The leaves that each row reaches, with their training counts. It takes the options of
        `score` too.

        Args:
            rules: Whether to add each leaf's conditions, in words.
            correction: Whether to add the leaves of the correction's trees, after the bag's.

        >>> [leaf] = model.leaves([{"age": 22}], rules=True).records()[0]["leaves"]
        >>> leaf["rule"], leaf["counts"]
        ('age <= 30', {'bad': 3.0, 'good': 0.0})
        """
        return self._answer("leaves", locals())

    def decide(
        self,
        rows: Table,
        costs: CostMatrix | None = None,
        *,
        capacity: Capacity | None = None,
        id: str | None = None,
        keep: Sequence[str] | None = None,
        strict: bool = False,
        rejects: bool = False,
        priors: Priors | None = None,
        evidence: bool = False,
        reasons: ReasonsOptions | None = None,
        **unknown: Never,
    ) -> Results:
        """Each row's action: its first rule's, or else the cheapest. It takes the options of
        `score` too.

        Args:
            costs: For each action, its cost for each class: a number, or an amount from the row
                as in `{"column": "amount", "times": 0.6}`. A gain is a negative cost.
                Without it, the stored policy decides.
            capacity: The most of these rows that an action may get: a share such as 0.05 or
                "5%", or a count. It takes the place of the stored policy's prices.

        >>> costs = {"approve": {"good": 0, "bad": 3}, "decline": {"good": 1, "bad": 0}}
        >>> model.decide([{"age": 22}, {"age": 58}], costs).actions
        ['decline', 'approve']
        """
        return self._answer("decide", locals())

    def with_policy(
        self,
        costs: CostMatrix | None = None,
        capacity: Capacity | None = None,
        rows: Table | None = None,
        *,
        policy: PolicyTerms | None = None,
    ) -> "Model":
        """The same trees with a stored policy, which `decide` follows when it is given no costs.

        Args:
            costs: As for `decide`. Any stored rules, points, grades and reason codes stay.
            capacity: The largest share of rows that an action may get. It becomes a price.
            rows: Recent rows to set the prices on. They need no labels.
            policy: A whole policy instead: the path of its file, or that file's keys.

        >>> costs = {"approve": {"good": 0, "bad": 3}, "decline": {"good": 1, "bad": 0}}
        >>> model.with_policy(costs).decide([{"age": 22}]).actions
        ['decline']
        >>> graded = model.with_policy(policy={"class": "bad", "grades": {"A": 0.5, "B": 1}})
        >>> graded.score([{"age": 22}]).records()[0]["grade"]
        'B'
        """
        recent = None if rows is None else lambda query: [query.read(rows)]
        return replace(self, policy=make_policy(self, costs, capacity, policy, recent, _caution))

    def _answer(self, kind: str, arguments: dict[str, Any]) -> Results:
        """`arguments` are a method's own. Unknown ones are passed on, to be refused by name."""
        rows = arguments.pop("rows")
        given = arguments.pop("unknown")
        given |= {name.removesuffix("_"): arguments[name] for name in arguments if name != "self"}
        return Query(self, parse_options(kind, given)).answer(rows)


def load(path: str | PathLike[str]) -> Model:
    """Open the model that `Model.save` wrote into the folder `path`. Nothing in its files is run.

    >>> model.save("loans")
    >>> load("loans").checksum == model.checksum
    True
    """
    return read(Model, path)
