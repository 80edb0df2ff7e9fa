"""A fitted model in a few lines, for a person or as JSON."""

import json
from dataclasses import is_dataclass
from math import isfinite, isnan
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastsearch.io.dataset import listing

# What a fit found, where the estimator has it. Each is an attribute, less its last underscore.
FOUND = ("alpha", "l1_ratio", "C", "best_params", "best_score", "n_iter", "backend")
SHOWN = 10  # Coefficients.


def report(model: Any, as_json: bool, **run: float) -> str:
    """`run` adds what only the fit knows, such as its seconds."""
    facts = _facts(model) | run
    return json.dumps(_plain(facts), indent=2) if as_json else _text(model, facts)


def _facts(model: Any) -> dict[str, Any]:
    attributes = {name: f"{name}_" for name in ("classes", *FOUND, "intercept", "coef")}
    attributes |= {"n_features": "n_features_in_", "feature_names": "feature_names_in_"}
    facts = {"model": type(model).__name__, "parameters": model.get_params()}
    facts |= {key: getattr(model, name) for key, name in attributes.items() if hasattr(model, name)}
    if hasattr(model, "support_"):
        facts["n_support_vectors"] = len(model.support_)
    if issparse(facts.get("coef")):
        facts["coef"] = facts["coef"].toarray()
    return facts | {"certificate": model.certificate_}


def _plain(value: Any) -> Any:
    """The value in strict JSON's types, which include no NaN and no infinity."""
    match value:
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float() if not isfinite(value):
            return None if isnan(value) else repr(value)
        case None | bool() | int() | float() | str():
            return value
    return _plain(vars(value)) if is_dataclass(value) else repr(value)


def _text(model: Any, facts: dict[str, Any]) -> str:
    certificate = model.certificate_
    rows = {"features": f"{facts['n_features']:,}"}
    if "rows" in facts:
        rows = {"rows": f"{facts['rows']:,}", **rows, "seconds": f"{facts['seconds']:.3g}"}
    if "classes" in facts:
        rows["classes"] = listing(facts["classes"].tolist())
    rows |= {key: _brief(facts[key]) for key in (*FOUND, "n_support_vectors") if key in facts}
    rows |= {key: f"{getattr(certificate, key):.10g}" for key in ("primal", "dual")}
    rows |= {key: f"{getattr(certificate, key):.2g}" for key in ("gap", "kkt_violation")}
    if "coef" in facts:
        rows["intercept"] = _brief(facts["intercept"])
        rows["nonzero"] = f"{np.count_nonzero(facts['coef']):,} of {facts['coef'].size:,}"
    lines = [repr(model), *(f"  {key:<18} {value}" for key, value in rows.items())]
    return "\n".join([*lines, *_largest(model, facts), certificate.message])


def _largest(model: Any, facts: dict[str, Any]) -> list[str]:
    """Lines for the features with the largest coefficients."""
    if not np.any(facts.get("coef", 0)):
        return []
    coef = np.atleast_2d(facts["coef"])
    sizes = np.abs(coef).max(axis=0)
    names = facts.get("feature_names", np.arange(len(sizes)) + getattr(model, "_first_index", 0))
    order = [j for j in np.argsort(-sizes, kind="stable")[:SHOWN] if sizes[j]]
    lines = [f"  {listing([_plain(names[j])]):<18} {_brief(coef[:, j])}" for j in order]
    return ["Largest coefficients", *lines]


def _brief(value: Any) -> str:
    items = np.ravel(value).tolist()
    shown = [f"{item:.6g}" if isinstance(item, float) else str(_plain(item)) for item in items[:6]]
    return ", ".join(shown + ["..."] * (len(items) > 6))
