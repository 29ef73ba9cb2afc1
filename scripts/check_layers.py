"""Fails if an include or an import under src/ names a later layer, or closes a circle.

ARCHITECTURE.md describes the layers. In C++ the unit is a folder: two folders must not use each other, even by way of
others. In Python it is a module.
"""

import ast
import graphlib
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["util", "cuda", "cache", "compile", "kernels", "frontends"]
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.MULTILINE)

# For each user and each thing that it uses, the place of one include or import that shows it.
Uses = dict[str, dict[str, str]]


def includes(source: Path, root: Path) -> Iterator[tuple[Path, int]]:
    """Yields each file under `root` that `source` includes, with the line of the directive."""
    text = source.read_text()
    for match in INCLUDE.finditer(text):
        found = [path.resolve() for path in (root / match[1], source.parent / match[1]) if path.is_file()]
        if found and found[0].is_relative_to(root):
            yield found[0], text.count("\n", 0, match.start()) + 1


def folder_uses(root: Path) -> Uses:
    uses: Uses = {}
    for source in sorted(root.rglob("*.[ch]pp")):
        folder = uses.setdefault(str(source.parent.relative_to(root)), {})
        for header, line in includes(source, root):
            if header.parent != source.parent:
                folder.setdefault(str(header.parent.relative_to(root)), f"{source.relative_to(root)}:{line}")
    return uses


def imported_names(node: ast.AST, package: str) -> list[str]:
    """Returns the names under `package` that a statement imports. Some are not modules."""
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        module = ".".join(filter(None, [package if node.level else None, node.module]))
        names = [f"{module}.{alias.name}" for alias in node.names]
    return [[*name.split("."), "__init__"][1] for name in names if name.split(".")[0] == package]


def module_uses(package: Path) -> Uses:
    """An import inside a function or under TYPE_CHECKING counts too: it hides a circle, and does not remove it."""
    modules = {source.stem: source for source in sorted(package.glob("*.py"))}
    uses: Uses = {name: {} for name in modules}
    for name, source in modules.items():
        for node in ast.walk(ast.parse(source.read_text())):
            for used in imported_names(node, package.name):
                if used != "_native":
                    place = f"{source.name}:{getattr(node, 'lineno', 0)}"
                    uses[name].setdefault(used if used in modules else "__init__", place)
    return uses


def layer_faults(uses: Uses) -> Iterator[str]:
    ranks = {folder: LAYERS.index(top) for folder in uses if (top := folder.split("/")[0]) in LAYERS}
    for folder, used in uses.items():
        if folder not in ranks:
            yield f"{folder} lies in none of the layers ({', '.join(LAYERS)})"
            continue
        for other, place in used.items():
            if ranks.get(other, 0) > ranks[folder]:
                yield f"{place}: {folder} uses {other}, which is in a later layer"


def circle_faults(uses: Uses) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        steps = (f"{user} uses {used} ({uses[user][used]})" for user, used in itertools.pairwise(circle))
        yield "a circle: " + ", ".join(steps)


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent / "src").resolve()
    folders = folder_uses(root)
    faults = [*layer_faults(folders), *circle_faults(folders)]
    for package in root.rglob("__init__.py"):
        faults += circle_faults(module_uses(package.parent))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
