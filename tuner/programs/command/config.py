"""A project's YAML, JSON or TOML file, with a trial's values set in it."""

import copy
import json
import tomllib
from abc import ABC, abstractmethod
from itertools import islice
from pathlib import Path
from typing import Any

from tuner.common.encoding import decode_text
from tuner.common.errors import UserError
from tuner.space.text.syntax import BadSyntax, parse

LARGEST = 10**7
MOST_KEYS = 100_000  # aliases can make a small file stand for a huge one

KeyPath = tuple[str, ...]


class Config(ABC):
    """A program's config file, in which keys can be set. Raises ValueError for text of another format."""

    @abstractmethod
    def __init__(self, text: str) -> None:
        self.top: Any = None

    @abstractmethod
    def children(self, node: Any) -> dict[str, Any]: ...

    @abstractmethod
    def put(self, path: KeyPath, value: Any) -> None: ...

    @abstractmethod
    def text(self) -> str: ...

    def texts(self) -> dict[str, str]:
        """The values that are text, by their dotted keys."""
        nodes: dict[KeyPath, Any] = {}
        pending: list[tuple[KeyPath, Any]] = [((), self.top)]
        for path, node in islice(pending, MOST_KEYS):
            nodes[path] = getattr(node, "value", node)  # YAML's are wrapped
            pending += [((*path, name), child) for name, child in self.children(node).items()]
        return {".".join(path): value for path, value in nodes.items() if isinstance(value, str)}

    def paths(self) -> dict[str, KeyPath]:
        """The place of each value, by its dotted key. A list's items are numbered from 0."""
        found: dict[str, KeyPath] = {}
        pending: list[tuple[KeyPath, Any]] = [((), self.top)]
        for path, node in pending:
            for name, child in self.children(node).items():
                found.setdefault(".".join((*path, name)), (*path, name))
                pending.append(((*path, name), child))
            if len(pending) > MOST_KEYS or len(path) > 100:
                raise UserError(f"program.config has over {MOST_KEYS:,} keys, or refers to itself")
        return found


class Json(Config):
    def __init__(self, text: str) -> None:
        try:
            self.top = json.loads(text)
        except ValueError:
            self.top = parse(text)[0]  # with comments, as many trainers allow

    def children(self, node: Any) -> dict[str, Any]:
        if isinstance(node, list):
            return {str(index): item for index, item in enumerate(node)}
        return node if isinstance(node, dict) else {}

    def put(self, path: KeyPath, value: Any) -> None:
        parent = self.top
        for name in path[:-1]:
            parent = self.children(parent)[name]
        parent[int(path[-1]) if isinstance(parent, list) else path[-1]] = value

    def text(self) -> str:
        return json.dumps(self.top, indent=2) + "\n"


class Toml(Json):
    def __init__(self, text: str) -> None:
        self.top = tomllib.loads(text)

    def text(self) -> str:
        import tomli_w

        try:
            return tomli_w.dumps(self.top)
        except TypeError:
            raise UserError("TOML has no null; give another value, or use a YAML or JSON file") from None


class Yaml(Config):
    """A YAML config. It works on nodes, so that tags and the spelling of other values stay as they are."""

    def __init__(self, text: str) -> None:
        import yaml

        self._yaml = yaml
        try:
            self.top = yaml.compose(text, Loader=yaml.SafeLoader)
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None

    def children(self, node: Any) -> dict[str, Any]:
        if isinstance(node, self._yaml.SequenceNode):
            return {str(index): item for index, item in enumerate(node.value)}
        if not isinstance(node, self._yaml.MappingNode):
            return {}
        own = {str(key.value): item for key, item in node.value}
        merged = own.pop("<<", None)
        for base in merged.value if isinstance(merged, self._yaml.SequenceNode) else [merged]:
            own = self.children(base) | own
        return own

    def put(self, path: KeyPath, value: Any) -> None:
        """Set a key, and so its aliases too. Setting an alias leaves alone what it stood for."""
        node = self.top
        for name in path:
            node = self._own_child(node, name)
        new = self._node(value)
        node.__class__, node.__dict__ = type(new), new.__dict__ | {"start_mark": node.start_mark}

    def _own_child(self, parent: Any, name: str) -> Any:
        child = self.children(parent)[name]
        before: Any
        if isinstance(parent, self._yaml.SequenceNode):
            index, before = int(name), parent
        else:
            names = [str(key.value) for key, _ in parent.value]
            index = names.index(name) if name in names else len(names)
            before = parent.value[index][0] if name in names else None
        is_defined_here = before and before.start_mark and not getattr(parent, "is_copy", False)
        if is_defined_here and child.start_mark.index >= before.start_mark.index:
            return child
        child = copy.copy(child)
        child.value, child.is_copy = copy.copy(child.value), True
        is_list = isinstance(parent, self._yaml.SequenceNode)
        parent.value[index : index + 1] = [child if is_list else (self._node(name), child)]
        return child

    def _node(self, value: Any) -> Any:
        node = self._yaml.representer.SafeRepresenter(sort_keys=False).represent_data(value)
        pending = [node]
        for each in pending:
            if isinstance(each, self._yaml.ScalarNode):
                # PyYAML takes 1e-3 for text, and would leave it bare; other readers take it for a number.
                each.style = '"' if each.tag.endswith(":str") else None
            else:
                pending += self.children(each).values()
        return node

    def text(self) -> str:
        return self._yaml.serialize(self.top, allow_unicode=True, width=10**6)


FORMATS: dict[str, type[Config]] = {".yaml": Yaml, ".yml": Yaml, ".json": Json, ".toml": Toml}


def read_config(path: Path) -> Config:
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"program.config: {path.name} must end in {', '.join(FORMATS)}")
    try:
        if path.stat().st_size > LARGEST:
            raise UserError(f"program.config: {path} is over {LARGEST // 10**6} MB, too large for a config")
        return FORMATS[path.suffix.lower()](decode_text(path.read_bytes(), path))
    except OSError as error:
        raise UserError(f"program.config: cannot read {path} ({error.strerror}); correct the path") from None
    except (ValueError, BadSyntax, RecursionError) as error:
        raise UserError(f"program.config: {path}: {error}; mend the file") from None
