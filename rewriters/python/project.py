"""Resolves names across the Python files of a tree, parsing only the files that it has to."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain

from rewriters.inputs import Inputs, Memo
from rewriters.python.modules import Function, Import, Module, last_name, references_in
from rewriters.sources import SourceTree, UnreadableSource

LANGUAGE = "triton.language"

_LIBRARIES = ("triton", "torch", "math", "functools", "numpy", "builtins")
_SAME_AS = {
    "triton.experimental.gluon.language": LANGUAGE,
    "triton.experimental.gluon": "triton",
    "triton.language.core": LANGUAGE,
    "triton.language.standard": LANGUAGE,
    "triton.runtime.jit.jit": "triton.jit",
}
# Projects re-export these through a module that stands in for Triton where it is not installed.
_RE_EXPORTED = {"tl": LANGUAGE, "gl": LANGUAGE, "triton": "triton", "gluon": "triton"}
# It begins with a plain word, which `re` finds many times sooner than the start of a line.
_IMPORT = re.compile(rb"import[ \t]+(\([^)]*\)|(?:.*\\\n)*.*)")
_BEFORE_IMPORT = re.compile(rb"[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?")
_JIT_CALL = re.compile(r"jit\s*\((?:[^()\n]*\)\s*\()?\s*(?:fn\s*=\s*)?\w+\s*[,)]")
_DEVICE_ONLY = ("program_id", "load", "store", "atomic_add", "make_block_ptr")
_DEVICE_CALL = re.compile(rf"\.(?<!torch\.)(?<!json\.)(?:{'|'.join(_DEVICE_ONLY)})\(")


@dataclass(frozen=True)
class External:
    """Something from a library, by its full dotted name."""

    name: str


@dataclass(frozen=True)
class Package:
    """A module or folder of the tree. `path` has no suffix."""

    path: str


@dataclass(frozen=True)
class Global:
    module: Module
    name: str
    value: ast.expr


@dataclass(frozen=True)
class Class:
    """Or one of its instances."""

    module: Module
    node: ast.ClassDef


Definition = Function | External | Package | Global | Class | None


@lru_cache(maxsize=4096)
def external(name: str) -> External:
    for long, short in _SAME_AS.items():
        if name == long or name.startswith(long + "."):
            return External(short + name.removeprefix(long))
    return External(name)


def _holds_word(source: bytes, word: bytes) -> bool:
    return word in source and re.search(rb"%s\b(?<!\w%s)" % ((re.escape(word),) * 2), source) is not None


def _imported_names(source: bytes) -> Iterator[bytes]:
    """What each import statement lists. For a `*`, that is its module."""
    source = source.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in source else source
    for found in _IMPORT.finditer(source):
        start = found.start()
        if head := _BEFORE_IMPORT.fullmatch(source, source.rfind(b"\n", 0, start) + 1, start):
            yield head[1] or b"" if found[1].startswith(b"*") else found[1]


class Project:
    def __init__(self, tree: SourceTree) -> None:
        self.tree = tree
        self.inputs = Inputs()
        self._others = set(tree.others)
        self.forget()

    def forget(self) -> None:
        self.parsed_bytes = 0
        self._modules: dict[str, Module | UnreadableSource] = {}
        self._jit = Memo(self.inputs, self._jit_functions)
        self._resolved = Memo(self.inputs, self._lookup)
        self._members = Memo(self.inputs, self._class_member)

    def module(self, path: str) -> Module:
        self.inputs.file(path)
        if path not in self._modules:
            try:
                self._modules[path] = Module(path, source := self.tree.read(path))
                self.parsed_bytes += len(source)
            except UnreadableSource as error:
                self._modules[path] = error
        module = self._modules[path]
        if isinstance(module, UnreadableSource):
            raise UnreadableSource(str(module))
        return module

    def readable(self, paths: Iterable[str]) -> list[Module]:
        modules = []
        for path in paths:
            try:
                modules.append(self.module(path))
            except UnreadableSource:
                continue  # reported when the file itself is scanned
        return modules

    @cached_property
    def _packages(self) -> dict[str, list[str]]:
        """Each module's and folder's path, under its last name."""
        found: dict[str, dict[str, None]] = {}
        for path in self._python_files:
            stem = path.removesuffix(".py").removesuffix("/__init__")
            while stem and stem not in found.setdefault(stem.rpartition("/")[2], {}):
                found[stem.rpartition("/")[2]][stem] = None
                stem = stem.rpartition("/")[0]
        return {name: list(paths) for name, paths in found.items()}

    def _packages_named(self, name: str) -> list[str]:
        self.inputs.name(name)
        return self._packages.get(name, [])

    @cached_property
    def _python_files(self) -> dict[str, None]:
        return dict.fromkeys(path for path in (*self.tree.paths, *self.tree.others) if path.endswith(".py"))

    @cached_property
    def importers(self) -> dict[str, list[str]]:
        """For each imported name, the files that import it."""
        index: dict[str, list[str]] = {}
        for path in self._python_files:
            try:
                listed = b" ".join(_imported_names(self.tree.read(path)))
            except UnreadableSource:
                continue
            for name in set(re.findall(r"\w+", listed.decode(errors="replace"))):
                index.setdefault(name, []).append(path)
        return index

    def has(self, path: str) -> bool:
        self.inputs.file(path)
        return path in self._python_files

    def unreadable_behind(self, function: Function) -> Iterator[str]:
        """The files of the tree that it imports a name from, and that cannot be read."""
        module = function.module
        imports = chain(*map(module.imports.__getitem__, sorted(function.words & module.imports.keys())))
        for imported in (each for each in imports if each.module.partition(".")[0] not in _LIBRARIES):
            package = self._package(module.path, imported)
            path = f"{package.path}.py" if package else ""
            if path in self._python_files and not self.readable([path]):
                yield path

    def importing(self, name: str) -> list[str]:
        """The files, tests aside, that import something of this name."""
        paths = self.importers.get(name, [])
        self.inputs.word(name)
        for path in paths:
            self.inputs.file(path)
        return [path for path in paths if path not in self._others]

    def refers_to(self, module: Module, names: Iterable[str]) -> bool:
        """Whether another file, or a test, holds the module's name beside one of these, or takes it whole."""
        stem, wanted = module.stem.encode(), [name.encode() for name in names]
        self.inputs.word(module.stem)
        likely = (path for name in wanted for path in self.importers.get(name.decode(), ()))
        for path in chain(likely, self._python_files):
            with suppress(UnreadableSource):
                if path != module.path and _holds_word(source := self.tree.read(path), stem):
                    self.inputs.file(path)
                    # Only a loader means a module by a string that is no dotted path.
                    is_a_loader = path.endswith("__init__.py") or b"import_module" in source
                    word, start = re.escape(stem), rb"\b" if is_a_loader else rb"\."
                    if re.search(rb"\b%s +import +\*|%s%s['\"]" % (word, start, word), source):
                        return True
                    held = [name.decode() for name in wanted if _holds_word(source, name)]
                    if held and not self.means_a_namesake(self.module(path), held, module):
                        return True
        return False

    def means_a_namesake(self, user: Module, names: Collection[str], home: Module) -> bool:
        """Whether all that it imports or defines by these names lies in other files than `home`."""
        imports = [each for each in chain(*user.imports.values()) if each.name in names]
        found = [self._imported(user, each) for each in imports]
        if not imports and home.stem not in user.imports:
            found = [self.lookup(user, name) for name in names if name in user.named or name in user.classes]
        return bool(found) and all(getattr(each, "module", home) is not home for each in found)

    def users(self, module: Module, names: Iterable[str], *, in_tests: bool = False) -> list[Module]:
        """The other files that may refer to these names of `module`; tests and vendored code on request."""
        wanted = list(names)
        paths = {path for name in wanted for path in self.importers.get(name, ())}
        for path in set(self.importers.get(module.stem, ())) - paths:
            source = self.tree.read(path)
            if any(_holds_word(source, name.encode()) for name in wanted):
                paths.add(path)
        for name in wanted:
            self.inputs.word(name)
        return self.readable(sorted(paths - {module.path} - (set() if in_tests else self._others)))

    def jit_functions(self, module: Module) -> dict[Function, None]:
        """In source order: those with the decorator, those handed to `triton.jit(...)`, and other kernels."""
        return self._jit[module]

    def _jit_functions(self, module: Module) -> dict[Function, None]:
        found, touches = self.compiled_in(module), _DEVICE_CALL.search(module.text)
        return {
            f: None for f in module.functions.values() if f in found or (touches and self._is_a_kernel(f))
        }

    def compiled_in(self, module: Module) -> set[Function]:
        functions = module.functions.values()
        found = {f for f in functions if any(self._is_jit(module, d) for d in f.node.decorator_list)}
        if _JIT_CALL.search(module.text):
            for call in module.nodes:
                if isinstance(call, ast.Call) and self._is_jit(module, call.func):
                    for argument in [*call.args, *(k.value for k in call.keywords if k.arg == "fn")][:1]:
                        found.update(module.named.get(getattr(argument, "id", ""), ()))
        return found

    def _is_a_kernel(self, function: Function) -> bool:
        """One that touches the device runs only as a kernel, however the project spells `triton.jit`."""
        if not _DEVICE_CALL.search(function.text):
            return False
        decorators = (
            self.resolve(function.module, getattr(d, "func", d)) for d in function.node.decorator_list
        )
        if any(isinstance(each, External) and each.name.startswith("torch.") for each in decorators):
            return False
        pending: list[ast.AST] = list(function.node.body)
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Attribute) and node.attr in _DEVICE_ONLY:
                if self.resolve(function.module, node.value) == External(LANGUAGE):
                    return True
            elif not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda):
                pending += ast.iter_child_nodes(node)
        return False

    def is_jit(self, function: Function) -> bool:
        return function in self.jit_functions(function.module)

    def _is_jit(self, module: Module, node: ast.expr) -> bool:
        named = node.func if isinstance(node, ast.Call) else node
        spelling = last_name(named)
        alias = module.globals.get(spelling)  # such as `functools.partial(triton.jit, ...)`
        if alias is not None and not isinstance(alias, ast.Lambda):
            parts = references_in(alias)
            return any(self.resolve(module, part) == External("triton.jit") for part in parts)
        if "jit" not in spelling and all(each.name != "jit" for each in module.imports.get(spelling, ())):
            return False
        return self.resolve(module, named) == External("triton.jit") or "triton" in spelling

    def resolve(self, module: Module, node: ast.expr, inside: ast.ClassDef | None = None) -> Definition:
        """What a global name, or a dotted one, stands for."""
        if isinstance(node, ast.Name):
            is_own = inside and node.id in ("self", "cls", "__class__")
            return Class(module, inside) if inside and is_own else self._seen_from(module, node)
        if isinstance(node, ast.Attribute):
            return self.member(self.resolve(module, node.value, inside), node.attr)
        if isinstance(node, ast.Call) and last_name(node.func).lstrip("_")[:1].isupper():
            return made if isinstance(made := self.resolve(module, node.func), Class) else None
        return None

    def _seen_from(self, module: Module, node: ast.Name) -> Definition:
        """Functions may each import something else under one name."""
        for function, imported in module.local_imports.get(node.id, ()):
            is_inside = function.lineno <= node.lineno <= (function.end_lineno or 0)
            if is_inside and (found := self._imported(module, imported)):
                return found
        return self.lookup(module, node.id)

    def lookup(self, module: Module, name: str) -> Definition:
        return self._resolved[module, name]

    def _lookup(self, key: tuple[Module, str]) -> Definition:
        module, name = key
        self._resolved.meanwhile(key, None)  # ends a cycle of imports
        functions = module.named.get(name, [])
        if plain := [function for function in functions if function.owner is None]:
            return plain[-1]
        if name in module.classes:
            return Class(module, module.classes[name])
        if name in module.imports:
            return next(filter(None, (self._imported(module, each) for each in module.imports[name])), None)
        if name in module.globals:
            value = module.globals[name]
            return self.resolve(module, value) or Global(module, name, value)
        for star in module.star_imports:
            source = self._imported(module, star)
            if isinstance(source, Package) and (found := self.member(source, name)):
                return found
        return functions[-1] if functions else None

    def _class_member(self, key: tuple[Class, str]) -> Definition:
        owner, name = key
        self._members.meanwhile(key, None)  # ends a cycle of bases or fields
        module = owner.module
        if methods := [f for f in module.named.get(name, ()) if f.owner is owner.node]:
            return methods[-1]
        if value := module.fields.get(owner.node, {}).get(name):
            return self.resolve(module, value, owner.node)
        if name == "apply":
            return self.member(owner, "forward")
        bases = (self.resolve(module, base) for base in owner.node.bases)
        return next(filter(None, (self.member(b, name) for b in bases if isinstance(b, Class))), None)

    def member(self, owner: Definition, name: str) -> Definition:
        if isinstance(owner, Class):
            return self._members[owner, name]
        if isinstance(owner, External):
            return external(f"{owner.name}.{name}")
        if not isinstance(owner, Package):
            return None
        files = (f"{owner.path}.py", f"{owner.path}/__init__.py".lstrip("/"))
        for module in self.readable(filter(self.has, files)):
            if found := self.lookup(module, name):
                return found
        inner = f"{owner.path}/{name}".lstrip("/")
        return Package(inner) if inner in self._packages_named(name) else None

    def _imported(self, module: Module, imported: Import) -> Definition:
        if not imported.level and imported.module.partition(".")[0] in _LIBRARIES:
            return external(".".join(filter(None, [imported.module, imported.name])))
        if imported.name in _RE_EXPORTED:
            return External(_RE_EXPORTED[imported.name])
        package = self._package(module.path, imported)
        return self.member(package, imported.name) if imported.name else package

    def _package(self, importer: str, imported: Import) -> Package | None:
        parts = imported.module.split(".") if imported.module else []
        if imported.level:
            return Package("/".join(importer.split("/")[: -imported.level] + parts))
        # The tree's root may lie above the import root (`src/`) or inside the package.
        for skipped in range(len(parts)):
            tail = "/".join(parts[skipped:])
            known = self._packages_named(parts[-1])
            fitting = [p for p in known if p == tail or (not skipped and p.endswith("/" + tail))]
            if fitting and (not skipped or parts[skipped - 1] == self.tree.root.name):
                return Package(max(fitting, key=lambda path: len(os.path.commonpath([path, importer]))))
        return None
