"""Python code as text that ignores comments and layout, and is the same in every version of Python."""

import __future__

import ast
import dis
import functools
import linecache
import types
import warnings
from collections.abc import Collection, Iterator
from typing import Any

_WITHOUT_MEANING = {"ctx", "kind", "type_comment", "type_ignores", "annotation", "returns"}
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "modules"}  # these reach a name without spelling it
_MAIN_GUARD = "__name__ == '__main__'"


def module_text(source: bytes) -> str:
    return ascii(_plain(_imported_part(source)))


def problem_text(source: bytes, unused_observables: Collection[str]) -> str:
    """A problem's own file, less the values of its constants, which are settings, and what nothing refers to."""
    body = _imported_part(source)
    for call in (node for node in _nodes(body) if isinstance(node, ast.Call)):
        if ast.unparse(call.func).rpartition(".")[2] == "Problem":
            call.args[2:3] = [ast.Constant(None) for _ in call.args[2:3]]
            call.keywords = [keyword for keyword in call.keywords if keyword.arg != "constants"]
    while not _REFLECTION & (read := _names_read(body)):
        kept = [each for each in body if (bound := _only_binds(each, unused_observables)) is None or bound & read]
        if len(kept) == len(body):
            break
        body = kept
    return ascii(_plain(body))


def _imported_part(source: bytes) -> list[ast.stmt]:
    """Less its metrics, and whatever it defines for them alone."""
    body = [
        statement
        for statement in _parse(source).body
        if not (isinstance(statement, ast.If) and ast.unparse(statement.test) == _MAIN_GUARD and not statement.orelse)
    ]
    dropped = [each for each in body if _is_metric(each)]
    while dropped:
        body = [each for each in body if each not in dropped]
        spare = _names_read(dropped) - (read := _names_read(body))
        dropped = [each for each in body if (bound := _bound_by(each)) & spare and not bound & read]
    return body


def _is_metric(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef(decorator_list=[ast.Attribute(attr="metric"), *_]):
            return True
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="metric"))):
            return True
    return False


def _bound_by(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name, decorator_list=[]):
            return {name}
        case ast.Assign(targets=[ast.Name() | ast.Tuple() as target]):
            return {node.id for node in ast.walk(target) if isinstance(node, ast.Name)}
    return _only_binds(statement, ()) or set()


def _parse(source: bytes | str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # the user has seen them when it was loaded
        return ast.parse(source)


def _nodes(body: list[ast.stmt]) -> Iterator[ast.AST]:
    return ast.walk(ast.Module(body, []))


def _names_read(body: list[ast.stmt]) -> set[str]:
    names = {node.id for node in _nodes(body) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    updated = {ast.unparse(node.target) for node in _nodes(body) if isinstance(node, ast.AugAssign)}
    return names | updated | {node.attr for node in _nodes(body) if isinstance(node, ast.Attribute)}


def _only_binds(statement: ast.stmt, unused_observables: Collection[str]) -> set[str] | None:
    """The names that a statement defines, if it does nothing else."""
    match statement:
        case ast.FunctionDef(name=name, decorator_list=[]):
            return {name}
        case ast.FunctionDef(name=name, decorator_list=[ast.Attribute(attr="observable")]):
            return {name} if name in unused_observables else None
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases) if aliases[0].name != "*":
            return {alias.asname or alias.name.partition(".")[0] for alias in aliases}
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            calls = {ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)}
            return {name} if calls <= {"dict"} else None
    return None


def _plain(node: Any) -> Any:
    match node:
        case list():
            return [_plain(each) for each in node if not _says_nothing(each)]
        case ast.JoinedStr(values=parts):  # versions differ in how they cut an f-string up
            return "".join(part.value if isinstance(part, ast.Constant) else ascii(_plain(part)) for part in parts)  # type: ignore[misc]
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            return _plain(ast.Assign([target], value))
        case ast.Constant(value=value):
            return value
        case ast.AST():
            fields = ((name, _plain(value)) for name, value in ast.iter_fields(node) if name not in _WITHOUT_MEANING)
            return type(node).__name__, sorted(field for field in fields if field[1] not in (None, []))
    return node


def _says_nothing(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, types.CodeType):
            yield from instructions(instruction.argval)
        else:
            yield instruction


def function_text(code: types.CodeType) -> str:
    """Where its source is gone, as at a prompt, its bytecode stands in. That holds for one version of Python."""
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename))
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if definition := _definition(code, source):
        return ascii([parameters, _plain(definition.body)])
    return ascii([parameters, [(each.opname, each.argval) for each in instructions(code) if each.opname != "NOP"]])


def _definition(code: types.CodeType, source: str) -> ast.FunctionDef | ast.Lambda | None:
    tree, compiled = _compiled(source, code.co_flags & __future__.annotations.compiler_flag)
    if code not in compiled:  # the file was edited after it was imported
        return None
    if code.co_name != "<lambda>":
        named = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == code.co_name)
        starts = {min([node.lineno, *(each.lineno for each in node.decorator_list)]): node for node in named}
        return starts.get(code.co_firstlineno)
    spans = [((line, start), (last, end)) for line, last, start, end in code.co_positions() if line and (start or end)]
    around = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        if all((node.lineno, node.col_offset) <= a and b <= (node.end_lineno, node.end_col_offset) for a, b in spans)
    ]
    if not spans:  # Python 3.12 gives none for a lambda that returns a constant
        returned = ast.dump(ast.Constant(code.co_consts[-1])) if code.co_consts else ""
        return next((node for node in around if len(around) == 1 or ast.dump(node.body) == returned), None)
    return around[-1] if around else None  # the innermost


@functools.lru_cache(8)
def _compiled(source: str, flags: int) -> tuple[ast.Module, set[types.CodeType]]:
    """All the code objects that a source gives, whole as a file, or a statement at a time as a notebook's cell."""
    try:
        tree = _parse(source)
        with warnings.catch_warnings(action="ignore"):
            bodies = [tree.body, *([statement] for statement in tree.body)]
            codes = [compile(ast.Module(body, []), "", "exec", flags, dont_inherit=True) for body in bodies]
    except (SyntaxError, ValueError):
        return ast.Module([], []), set()
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return tree, set(codes)
