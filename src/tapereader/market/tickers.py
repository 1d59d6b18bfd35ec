"""A ticker's spellings. Every table's stocks are matched with the data's by the rule here."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache

from tapereader.errors import DataWarning

# Only US markets: "SHOP CN" and "RY.TO" are other listings than SHOP and RY.
_MARKET = re.compile(
    r"^(NASDAQ|NYSE|NYSEARCA|NYSEAMERICAN|AMEX|BATS|XNAS|XNYS): ?"
    r"|(?<=\w)( +U[A-FNPQRSTVWX]( EQUITY)?| EQUITY|[-.:]US|\.(O|OQ|N|K))$"
)
_CLASS = re.compile(r"^([A-Z][A-Z\d]*)[-/_. ]([A-Z]|WS)$")
_CLASS_IN_LOWER_CASE = re.compile(r"^([A-Z]{2,})([ab])\b")
_COMMON_CLASS = re.compile(r"\.(?=[ABC]$)")
_MOST_NAMED = 10


@lru_cache(maxsize=1 << 17)
def plain_ticker(symbol: str) -> str:
    """A symbol as Nasdaq writes it: in capitals, without its market, and a point before its class.

    >>> [plain_ticker(symbol) for symbol in ("brk-b", "BRK/B US Equity", "BRKb.N", "NASDAQ:AAPL")]
    ['BRK.B', 'BRK.B', 'BRK.B', 'AAPL']
    """
    capitals = _CLASS_IN_LOWER_CASE.sub(r"\1.\2", symbol.strip()).upper()
    return _CLASS.sub(r"\1.\2", _MARKET.sub("", capitals))


class Spellings:
    """Finds which of some `symbols` is meant by a symbol that may be spelt otherwise.

    >>> stocks = Spellings(["AAPL", "BRK.B", "7"])
    >>> [stocks.find(symbol) for symbol in ("AAPL UW", "brk-b", "7", "BRK.A")]
    ['AAPL', 'BRK.B', '7', None]
    """

    def __init__(self, symbols: Iterable[str]) -> None:
        self._symbols = set(symbols)
        self._by_plain: dict[str, list[str]] = defaultdict(list)
        for symbol in self._symbols:
            self._by_plain[plain_ticker(symbol)].append(symbol)

    def find(self, symbol: str) -> str | None:
        """The same spelling if it is there, and else the only one of the same plain ticker."""
        if symbol in self._symbols:
            return symbol
        alike = self._by_plain.get(plain_ticker(symbol), ())
        return alike[0] if len(alike) == 1 else None


class ByAnySpelling(Mapping[str, float]):
    """Stocks' values, which can be looked up by any spelling of their tickers."""

    def __init__(self, values: Mapping[str, float]) -> None:
        self._values, self._spellings = values, Spellings(values)

    def __getitem__(self, symbol: str) -> float:
        return self._values[self._spellings.find(symbol) or symbol]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def spelt_like(symbols: Iterable[str], stocks: Collection[str]) -> dict[str, str]:
    """Each of a table's `symbols` as `stocks` spell it, or else as it stands.

    Some issuers join a class to its ticker. That may be another company's ticker too, so it is
    taken for the class only if nothing else in the table means that.

    >>> spelt_like(["BRKB", "AAPL UW", "XYZ"], ["AAPL", "BRK.B"])
    {'BRKB': 'BRK.B', 'AAPL UW': 'AAPL', 'XYZ': 'XYZ'}
    """
    spellings = Spellings(stocks)
    found = {symbol: spellings.find(symbol) for symbol in symbols}
    left = set(stocks) - set(found.values())
    # Nasdaq's own hyphen marks a preferred share: MS-A is Morgan Stanley's, and not MSA.
    joined = {_COMMON_CLASS.sub("", stock): stock for stock in left}
    return {
        symbol: stock or joined.get(plain_ticker(symbol), symbol) for symbol, stock in found.items()
    }


def warn_of_twins(stocks: Iterable[str], source: str) -> None:
    """Two spellings of a ticker may be a slip. But a preferred share can look like one."""
    first_spellings: dict[str, str] = {}
    for stock in sorted(stocks):
        twin = first_spellings.setdefault(plain_ticker(stock), stock)
        if twin != stock:
            message = f"{source} has both {twin} and {stock}, which count as two stocks."
            warnings.warn(message, DataWarning, stacklevel=3)
            return


def named(symbols: Collection[str]) -> str:
    """For a message: the first few, and how many more there are."""
    first = ", ".join(list(symbols)[:_MOST_NAMED])
    more = len(symbols) - _MOST_NAMED
    return f"{first} and {more:,} more" if more > 0 else first
