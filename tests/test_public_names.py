import ast
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"
# Python documents these, of named tuples and of `os`.
DOCUMENTED = {"_asdict", "_fields", "_make", "_replace", "_exit"}


def foreign_private_names(texts):
    """The private attributes and imports that these modules read, and none of them defines."""
    read, defined = set(), set(DOCUMENTED)
    for node in (node for text in texts for node in ast.walk(ast.parse(text))):
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                defined.add(name)
            case ast.Name(name, ast.Store()) | ast.Attribute(_, name, ast.Store()):
                defined.add(name)
            case ast.Attribute(attr=name):
                read.add(name)
            case ast.alias(name=path) | ast.ImportFrom(module=str(path)):
                read.update(path.split("."))
    return {name for name in read - defined if name.startswith("_") and not name.endswith("__")}


def test_the_source_reads_no_private_name_of_a_library():
    texts = [path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py")]
    assert len(texts) > 100 and foreign_private_names(texts) == set()


def test_a_librarys_private_names_are_told_from_our_own():
    ours = "class Reader:\n    def _read(self):\n        self._rows = message._dtypes"
    other = "from library._core import _lib\nreader._read(reader._rows, reader.__class__)"
    assert foreign_private_names([ours, other]) == {"_dtypes", "_core", "_lib"}
