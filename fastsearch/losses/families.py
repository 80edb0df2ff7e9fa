"""From the names of a family and a link to their loss."""

from fastsearch.losses.binomial import ComplementaryLogLog, Logit, NegativeBinomial, Probit
from fastsearch.losses.deviance import Deviance
from fastsearch.losses.tweedie import Gamma, Poisson, TweedieIdentity, TweedieLog
from fastsearch.runtime.rules import ParameterError

LINKS = {  # The default comes first.
    "gaussian": ("identity", "log"),
    "binomial": ("logit", "probit", "cloglog"),
    "poisson": ("log", "identity"),
    "gamma": ("log", "identity"),
    "tweedie": ("log", "identity"),
    "negative_binomial": ("log",),
}
POWERS = {"gaussian": 0.0, "poisson": 1.0, "gamma": 2.0}


def deviance(family: str, link: str, power: float, theta: float) -> Deviance:
    links = LINKS[family]
    link = links[0] if link == "auto" else link
    if link not in links:
        raise ParameterError(f"The {family} family takes the links {links}; got {link!r}.")
    if family == "binomial":
        return (
            Logit() if link == "logit" else Probit() if link == "probit" else ComplementaryLogLog()
        )
    if family == "negative_binomial":
        return NegativeBinomial(theta)
    power = POWERS.get(family, power)
    if 0 < power < 1:
        raise ParameterError(f"No Tweedie distribution has a power between 0 and 1; got {power}.")
    if link == "identity":
        return TweedieIdentity(power)
    return Poisson() if power == 1 else Gamma() if power == 2 else TweedieLog(power)
