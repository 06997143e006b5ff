"""Changes one value of a JSON or YAML document, which changing bytes seldom does and survives."""

import json
from contextlib import suppress

import yaml

ODD = (
    *(None, True, 0, -1, 1.5, 1e308, 10**40, [], [[]], [None], {}, {"": {}}, ["*"]),
    *("", " ", "*", "\0", "\n", "\x85", "\ud800", "é", "٣", "²", "${", "${A}", "~a", "#", ":"),
    *("[", "http://[", "http://a:b", "//", "../a", "0s", "nan", "inf", "9" * 400, "a" * 300),
)


def mutated(data, dice, mutate_bytes):
    """None if it is no document."""
    try:
        root = [json.loads(data) if data[:1] in b"[{" else yaml.load(data, yaml.CBaseLoader)]
        places = list(_places(root))
    except (ValueError, RecursionError, yaml.YAMLError):
        return None
    (parent, key), (other, other_key) = dice.choice(places), dice.choice(places)
    value, luck = parent[key], dice.random()
    if luck < 0.35:
        parent[key] = dice.choice(ODD)
    elif luck < 0.7 and isinstance(value, str):
        parent[key] = mutate_bytes(value.encode(errors="replace")).decode(errors="replace")
    elif luck < 0.8 and isinstance(parent, dict):
        parent[dice.choice([str(other_key), str(dice.choice(ODD))])] = parent.pop(key)
    elif luck < 0.9 and parent is not root:
        del parent[key]
    else:
        parent[key] = other[other_key]
    # It may have been put inside itself.
    with suppress(ValueError):
        return json.dumps(root[0]).encode()
    return None


def _places(parent):
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _places(parent[key])
