from dataclasses import dataclass

import numpy as np
import pytest

from tapereader.errors import InputError
from tapereader.settings import resolve, setting


@dataclass(frozen=True)
class Recipe:
    trees: int = setting(5, "How many.", low=1)
    rate: float = setting(0.5, "How fast.", high=1)
    mirror: bool = setting(True, "Whether.")
    groups: tuple = setting(("a",), "Which.", choices=("a", "b"))


def changed(name, value):
    return getattr(resolve({"default": Recipe()}, "default", {name: value}), name)


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("trees", " 1e3", 1000),
        ("trees", np.int64(7), 7),
        ("rate", ".05", 0.05),
        ("rate", 1, 1.0),
        ("mirror", "No", False),
        ("mirror", 0, False),
        ("mirror", np.True_, True),
        ("groups", "b, a", ("b", "a")),
    ],
)
def test_a_value_takes_its_settings_type(name, given, expected):
    assert repr(changed(name, given)) == repr(expected)


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("tress", 1, 'no setting "tress" in recipe "default". Did you mean "trees"'),
        ("trees", 1.5, "not a whole number"),
        ("trees", True, "not a whole number"),
        ("trees", 0, "at least 1"),
        ("rate", "nan", "not a number"),
        ("mirror", "maybe", "not true or false"),
        ("groups", ["c"], 'cannot be "c"'),
    ],
)
def test_a_bad_value_is_named(name, given, message):
    with pytest.raises(InputError, match=message):
        changed(name, given)
