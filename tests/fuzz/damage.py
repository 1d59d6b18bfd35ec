"""Ways to spoil bytes and JSON."""

ODD = [b"\0" * 8, b"\xff" * 8, b"\xff" * 4, b"\x7f" + b"\xff" * 7, b"\xff" * 7 + b"\x7f", b"\0\0"]
ODD += [b"\n", b",", b"-", b'"', b".", b"9" * 25, b"nan", b"1e99", b"\r"]
ODD_VALUES = [None, True, "", "x", "1e999", 10**30, 10**400, -1, 0, 0.5, 1e308, float("nan")]
ODD_VALUES += [[], {}, "\ud800", "2024-01-02", 2_000_000_000, 1e-320, "NA", [[1]], 600]


def damaged(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice([1, 1, 2, 5])):
        at = dice.randrange(min(len(data), dice.choice([400, 10**6, 10**6])) + 1)
        odd, other = dice.choice(ODD), dice.randrange(len(data) + 1)
        start, end, new = dice.choice(
            [
                *[(at, at + 1, dice.randbytes(1)), (at, at + len(odd), odd)] * 3,
                *((at, at, odd), (at, at + dice.randrange(60), b""), (at, len(data), b"")),
                (at, at, data[other : other + dice.choice([56, 112, 200])]),
            ]
        )
        data[start:end] = new
    return data


def spoilt(value, dice):
    """JSON with one part, at any depth, replaced, dropped or repeated."""
    if not (isinstance(value, dict | list) and value) or dice.random() < 0.1:
        many = [value * 40, value[:-1]] if isinstance(value, list) else []
        return dice.choice([*ODD_VALUES, *many * 6])
    place = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value = value.copy()
    if dice.random() < 0.07:
        del value[place]
    else:
        value[place] = spoilt(value[place], dice)
    return value
