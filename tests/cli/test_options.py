import pytest


@pytest.mark.parametrize(
    "command",
    [
        "identify predict a.csv --model m --out o.csv --group-by date --group-by=venue",
        "auction features a.csv --out=date --out venue",
        "demo --out date --out venue",
    ],
)
def test_an_option_with_two_values_is_refused(run, command):
    outcome = run(*command.split())
    assert outcome.code == 2
    assert 'takes one value, and was given "date" and "venue"' in outcome.err


def test_lists_flags_and_the_same_value_may_repeat(run):
    command = "auction train a.csv --set trees=1 --set leaves=2 --quiet --quiet --model m --model m"
    assert "a.csv does not exist" in run(*command.split()).err
