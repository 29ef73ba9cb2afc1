"""Reads the Python API reference out of the package's sources, and out of the stub that the build writes."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import cpp_reference
from reference import Entry, render

PACKAGE = Path("src/frontends/python/preheat")
NATIVE_STUB = Path("build/python/preheat/_native.pyi")
LINE_LENGTH = 100
SPECIAL_METHODS = {"__init__", "__call__", "__getitem__"}
SECTIONS = {
    "Programs and requests": ["_program", "_values", "_spelling"],
    "Kernels and results": ["_native", "_library"],
    "Compilers and jobs": ["_compiler", "_job"],
    "Other packages' compiles": ["_accelerate"],
    "Packs and tuning": ["_packs", "_tuner"],
    "Providers": ["_bundle"],
    "Fusions": ["_fusion", "_graph", "_operations"],
    "Operators and PyTorch": ["_operator", "_torch_report", "_torch_backend"],
    "Errors and warnings": ["_errors"],
}
# These come first in their sections, since a newcomer needs them first.
MAIN_NAMES = {"Program", "Request", "Kernel", "Launcher", "Artifact", "Error", "fuse"}


def _unqualified(node: ast.AST) -> str:
    """Returns the code of a node, without the names of the private modules that types come from."""
    return re.sub(r"\b(preheat\._\w+|_native|builtins)\.", "", ast.unparse(node))


def _signature(function: ast.FunctionDef, owner: str) -> str:
    """Returns a function as a caller writes it, such as `Program.from_file(path: Path) -> Program`."""
    decorators = {ast.unparse(each) for each in function.decorator_list}
    parameters = re.sub(r"^(self|cls)(, /)?(, |$)", "", _unqualified(function.args)).replace("=", " = ")
    receiver = owner if decorators & {"classmethod", "staticmethod"} else re.sub(r"\B([A-Z])", r"_\1", owner).lower()
    result = f" -> {_unqualified(function.returns)}" if function.returns and function.name != "__init__" else ""
    special = {"__init__": owner, "__call__": receiver}
    name = special.get(function.name, f"{receiver}.{function.name}" if owner else function.name)
    if function.name == "__getitem__":
        return f"{receiver}[{parameters.removesuffix(', /')}]{result}"
    if len(name + parameters + result) > LINE_LENGTH:
        # A comma outside brackets ends a parameter.
        parameters = "".join(f"\n    {each}," for each in re.split(r", (?![^\[]*\])(?=[\w/]+[:,]|\*)", parameters))
        parameters += "\n"
    return f"{name}({parameters}){result}"


def _fields(body: list[ast.stmt]) -> Iterator[Entry]:
    """Yields the annotated attributes of a class or a method. A string after one is its docstring."""
    for node, following in zip(body, [*body[1:], None], strict=True):
        if not isinstance(node, ast.AnnAssign):
            continue
        name = ast.unparse(node.target).removeprefix("self.")
        default = ast.unparse(node.value) if node.value and isinstance(node.target, ast.Name) else None
        if default and isinstance(node.value, ast.Call):  # It is a dataclass's `field(...)`.
            keywords = {each.arg: ast.unparse(each.value) for each in node.value.keywords}
            default = f"{keywords['default_factory']}()" if "default_factory" in keywords else keywords.get("default")
        declaration = f"{name}: {_unqualified(node.annotation)}" + (f" = {default}" if default else "")
        docstring = following.value if isinstance(following, ast.Expr) else None
        yield Entry(name, declaration, str(docstring.value) if isinstance(docstring, ast.Constant) else "", True)


def _members(owner: ast.ClassDef) -> Iterator[Entry]:
    yield from _fields(owner.body)
    for node in owner.body:
        if not isinstance(node, ast.FunctionDef):
            continue
        decorators = {ast.unparse(each) for each in node.decorator_list}
        comment = ast.get_docstring(node) or ""
        # A constructor that takes a native object is for the package's own use.
        is_internal = node.name == "__init__" and "_native." in ast.unparse(node.args)
        if "property" in decorators and node.returns:
            yield Entry(node.name, f"{node.name}: {_unqualified(node.returns)}", comment, is_field=True)
        elif "overload" not in decorators and not is_internal:
            yield Entry(node.name, _signature(node, owner.name), comment)
        if node.name in ("__init__", "__setstate__"):
            yield from _fields(node.body)


def _from_cpp(comment: str, is_field: bool) -> str:
    """Rewords a C++ comment for Python, where an accessor is an attribute and an enumerator is a string."""
    comment = re.sub(r"`(?:Origin|TypeKind|Emit|PchStatus)::(\w+)`", r'`"\1"`', comment)
    comment = comment.replace("::", ".").replace("()`", "`").replace("Throws", "Raises")
    return re.sub(r"^Returns (\w)", lambda start: start[1].upper(), comment) if is_field else comment


def _entry(node: ast.ClassDef | ast.FunctionDef, cpp_types: dict[str, Entry]) -> Entry:
    if isinstance(node, ast.FunctionDef):
        return Entry(node.name, _signature(node, ""), ast.get_docstring(node) or "")
    members = [each for each in _members(node) if each.name in SPECIAL_METHODS or not each.name.startswith("_")]
    # Public names are the same in both languages, and the C++ headers are where a field is described.
    cpp_comments = {each.name: each.comment for each in cpp_types.get(node.name, Entry("", "")).members}
    for member in members:
        member.comment = member.comment or _from_cpp(cpp_comments.get(member.name, ""), member.is_field)
    bases = ", ".join(_unqualified(base) for base in node.bases if ast.unparse(base) != "Launchable")
    declaration = f"class {node.name}({bases})" if bases else f"class {node.name}"
    return Entry(node.name, declaration, ast.get_docstring(node) or "", members=members)


def _find(module: ast.Module, name: str, cpp_types: dict[str, Entry]) -> Entry:
    # Of a function with overloads, the last definition is the one that has the docstring.
    definitions = {node.name: node for node in module.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    for node in module.body:
        match node:
            case ast.Assign(targets=[ast.Name(id=target)], value=ast.Call(func=ast.Name(id=kind))) if target == name:
                return Entry(name, f"{name}: Callable", ast.get_docstring(definitions[kind]) or "")
    return _entry(definitions[name], cpp_types)


def _public_names(root: Path) -> Iterator[tuple[str, str]]:
    """Yields the module and the name of all that `preheat` exports. Some of it bypasses `_api.py`."""
    for source in "_api.py", "__init__.py":
        for node in ast.walk(ast.parse((root / PACKAGE / source).read_text())):
            if isinstance(node, ast.ImportFrom) and node.module:
                yield from ((node.module, each.name) for each in node.names if each.name != "*")


def read(root: Path) -> dict[str, list[Entry]]:
    """Returns the entries of each module that has public names."""
    cpp_types = {entry.name: entry for entries in cpp_reference.read(root).values() for entry in entries}
    modules: dict[str, list[Entry]] = {}
    for module, name in dict.fromkeys(_public_names(root)):
        source = root / (NATIVE_STUB if module == "_native" else PACKAGE / f"{module}.py")
        modules.setdefault(module, []).append(_find(ast.parse(source.read_text()), name, cpp_types))
    return modules


def markdown(root: Path) -> str:
    modules = read(root)
    sections = []
    for title, names in SECTIONS.items():
        entries = [entry for module in names for entry in modules.pop(module)]
        sections.append(render(title, "", sorted(entries, key=lambda each: each.name not in MAIN_NAMES), "python"))
    if modules:
        raise RuntimeError(f"{', '.join(modules)} has public names; add it to SECTIONS in {__file__}")
    return "".join(sections)
