"""Plain torch modules, for gapless's own networks and for yours."""

from gapless import lazy

_HOMES = {
    "AttentionPool": "rcft",
    "Coupling": "rcft",
    "MirroredOutput": "shie",
    "CINRCA": "cinr",
    "RCFT": "rcft",
    "SHIE": "shie",
    "TCF": "tcf",
}
__all__ = list(_HOMES)
__getattr__ = lazy.attributes(__name__, _HOMES)
