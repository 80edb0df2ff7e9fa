"""A fitted model in a few lines, for a person or as JSON."""

import json
from dataclasses import is_dataclass
from math import isfinite, isnan
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastsearch.estimators.base import layout_of
from fastsearch.estimators.curves import grid_ends
from fastsearch.estimators.effects import ranking
from fastsearch.io.dataset import listing

# What a fit found, where the estimator has it. Each is an attribute, less its last underscore.
FOUND = ("alpha", "l1_ratio", "C", "best_params", "best_score", "n_iter", "plan", "backend")
INFERENCE = ("statistic", "p_value")  # Which a summary computes from its fields.
SHOWN = 10  # Coefficients.


def report(model: Any, as_json: bool, summary: Any = None, **run: float) -> str:
    """`run` adds what only the fit knows, such as its seconds."""
    facts = _facts(model) | run
    if as_json:
        return json.dumps(_plain(facts | _inference(summary)), indent=2)
    return _text(model, facts, summary)


def _inference(summary: Any) -> dict[str, Any]:
    if summary is None:
        return {}
    columns = vars(summary) | {name: getattr(summary, name) for name in INFERENCE}
    return {"summary": columns | {"conf_int": summary.conf_int(0.95)}}


def _facts(model: Any) -> dict[str, Any]:
    attributes = {name: f"{name}_" for name in ("classes", *FOUND, "intercept", "coef")}
    attributes |= {"n_features": "n_features_in_", "feature_names": "feature_names_in_"}
    facts = {"model": type(model).__name__, "parameters": model.get_params()}
    facts |= {
        key: getattr(model, name)
        for key, name in attributes.items()
        if getattr(model, name, None) is not None
    }
    if levels := (layout := layout_of(model)).levels:
        facts["factors"] = {layout.label(j): levels[j] for j in levels}
        facts |= {"coef_names": model.coef_names_} if "coef" in facts else {}
    if hasattr(model, "support_"):
        facts["n_support_vectors"] = len(model.support_)
    if issparse(facts.get("coef")):
        facts["coef"] = facts["coef"].toarray()
    if ends := grid_ends(model):
        facts["grid_ends"] = ends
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


def _text(model: Any, facts: dict[str, Any], summary: Any) -> str:
    certificate = model.certificate_
    rows = {"features": f"{facts['n_features']:,}"}
    if "rows" in facts:
        rows = {"rows": f"{facts['rows']:,}", **rows, "seconds": f"{facts['seconds']:.3g}"}
    if "plan" in facts:
        facts = facts | {"plan": str(facts["plan"])}
    if "factors" in facts:
        sizes = (f"{name!r} ({len(levels):,} levels)" for name, levels in facts["factors"].items())
        rows["factors"] = ", ".join(sizes)
    if "classes" in facts:
        rows["classes"] = listing(facts["classes"].tolist())
    rows |= {key: _brief(facts[key]) for key in (*FOUND, "n_support_vectors") if key in facts}
    rows |= {key: f"{getattr(certificate, key):.10g}" for key in ("primal", "dual")}
    rows |= {key: f"{getattr(certificate, key):.2g}" for key in ("gap", "kkt_violation")}
    if "coef" in facts:
        rows |= {"intercept": _brief(facts["intercept"])} if "intercept" in facts else {}
        rows["nonzero"] = f"{np.count_nonzero(facts['coef']):,} of {facts['coef'].size:,}"
    lines = [repr(model), *(f"  {key:<18} {value}" for key, value in rows.items())]
    lines += _largest(model, facts) if summary is None else ["", str(summary), ""]
    for name, end in facts.get("grid_ends", {}).items():
        lines.append(f"The best {name} is the {end} that was tried, so a wider grid may do better.")
    return "\n".join([*lines, certificate.message])


def _largest(model: Any, facts: dict[str, Any]) -> list[str]:
    """Lines for the features with the largest effects. Only a fit by the command knows the
    columns' deviations; for another, the coefficients themselves are ranked."""
    if not np.any(facts.get("coef", 0)):
        return []
    coef, scales = np.atleast_2d(facts["coef"]), getattr(model, "_deviations", None)
    positions = np.arange(coef.shape[1]) + getattr(model, "_first_index", 0)
    names = facts.get("coef_names", facts.get("feature_names", positions))
    lines = [
        "Largest coefficients" + ("" if scales is None else ", by effect per standard deviation")
    ]
    for j in ranking(coef, 1.0 if scales is None else scales)[:SHOWN]:
        line = f"  {listing([_plain(names[j])]):<18} {_brief(coef[:, j]):<13}"
        lines.append(
            line.rstrip() if scales is None else f"{line} ({_brief(coef[:, j] * scales[j], 3)})"
        )
    return lines


def _brief(value: Any, digits: int = 6) -> str:
    items = np.ravel(value).tolist()
    shown = [
        f"{item:.{digits}g}" if isinstance(item, float) else str(_plain(item)) for item in items[:6]
    ]
    return ", ".join(shown + ["..."] * (len(items) > 6))
