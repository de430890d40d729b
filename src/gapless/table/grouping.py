"""Sorting columns into modalities, channels and subchannels."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from gapless.errors import GaplessError, listed

MOST_FOUND_GROUPS = 6  # each is a branch of the network
_SUBCHANNEL = re.compile(r"[_.\- ](x|y|z|re|im|p|q)$", re.IGNORECASE)

Groups = dict[str, list[list[str]]]


def find_groups(columns: list[str], sample: np.ndarray, given: Mapping[str, Sequence[str]] | None) -> Groups:
    """Modality -> channels -> column names. Columns that `given` leaves out are grouped by name, then by likeness."""
    groups = {
        str(name): [members] if isinstance(members, str) else list(members) for name, members in (given or {}).items()
    }
    named = Counter(member for members in groups.values() for member in members)
    if unknown := named.keys() - set(columns):
        raise GaplessError(
            f"groups names {listed(sorted(unknown))}, which is no input; the inputs are {listed(columns)}"
        )
    if twice := [name for name, count in named.items() if count > 1]:
        raise GaplessError(f"groups lists {listed(twice)} twice; give each column one group")
    found = _by_name([name for name in columns if name not in named])
    for name, members in _merge_alike(found, columns, sample).items():
        groups[f"{name} (found)" if name in groups else name] = members
    return {name: list(_channels(members).values()) for name, members in groups.items() if members}


def _channels(names: list[str]) -> dict[str, list[str]]:
    channels = defaultdict(list)
    for name in names:
        stem = _SUBCHANNEL.sub("", name)
        channels[name if stem == name else f"{stem}_"].append(name)
    return channels


def _by_name(names: list[str]) -> dict[str, list[str]]:
    """Each channel joins the word of its name that most others share, leaving aside words that all have."""
    channels = _channels(names)
    words = {stem: re.findall(r"[^\W\d_]{2,}", stem.lower()) for stem in channels}
    counts = Counter(word for found in words.values() for word in set(found))
    groups: dict[str, list[str]] = defaultdict(list)
    for stem, members in channels.items():
        telling = [word for word in words[stem] if counts[word] < len(channels)] or words[stem] or ["sensors"]
        groups[max(telling, key=counts.__getitem__)] += members
    return groups


def _merge_alike(groups: dict[str, list[str]], columns: list[str], sample: np.ndarray) -> dict[str, list[str]]:
    """Keep the largest groups, and join each of the rest to the one whose readings it follows most closely."""
    if len(groups) <= MOST_FOUND_GROUPS:
        return groups
    seen = ~np.isnan(sample)
    centred = np.where(seen, sample - np.nansum(sample, axis=0) / np.maximum(seen.sum(axis=0), 1), 0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    place = {name: index for index, name in enumerate(columns)}
    series = {name: unit[:, [place[member] for member in members[:32]]] for name, members in groups.items()}
    by_size = sorted(groups, key=lambda name: -len(groups[name]))
    kept = {name: list(groups[name]) for name in by_size[:MOST_FOUND_GROUPS]}
    for name in by_size[MOST_FOUND_GROUPS:]:
        likeness = {other: np.abs(series[name].T @ series[other]).mean() for other in kept}
        kept[max(likeness, key=likeness.__getitem__)] += groups[name]
    return kept
