"""A spec's YAML as plain values, remembering where each key was written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml

from normbench.errors import InputError

Keys = tuple[str | int, ...]
LineFormatter = Callable[[int], str]
"""Names a line in a message."""

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 20


@dataclass
class Document:
    """Scalars stay text: YAML itself would read the label `no` as false and `010` as 8."""

    name: str
    values: dict[str, Any] = field(default_factory=dict)
    locations: dict[Keys, str] = field(default_factory=dict)
    _value_count: int = 0

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"{path}: there is no such spec. `normbench init` writes one.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a spec may have {MAX_BYTES:,} bytes at most.")
        document = cls(str(path))
        values = document._parse_yaml(path.read_bytes(), (), lambda line: f"{path}, line {line}")
        if not isinstance(values, dict):
            raise InputError(f"{path}: a spec holds `key: value` lines, such as `scenario: batch`.")
        document.values = values
        return document

    def apply_override(self, assignment: str) -> Keys:
        """Apply `dotted.key=YAML`, and return the keys."""
        dotted, equals, text = assignment.partition("=")
        keys = tuple(key.strip() for key in dotted.split("."))
        if not equals or not all(keys):
            raise InputError(
                f"`overrides` {assignment}: expected KEY=VALUE, as in classifier.trees=300."
            )
        location = f"`overrides` {dotted}"
        self.locations = {k: v for k, v in self.locations.items() if k[: len(keys)] != keys}
        self.locations[keys] = location
        value = self._parse_yaml(text, keys, lambda _: location)
        self.values = _assign_value(self.values, keys, value)
        return keys

    def format_error(self, keys: Keys, reason: str) -> str:
        """A message that gives the line and the key."""
        names = tuple(key for key in keys if isinstance(key, str))
        prefixes = (path[:n] for n in range(len(keys), 0, -1) for path in (keys, names))
        location = next(
            (self.locations[path] for path in prefixes if path in self.locations), self.name
        )
        return ": ".join(filter(None, [location, ".".join(names), reason]))

    def _parse_yaml(self, text: str | bytes, keys: Keys, format_line: LineFormatter) -> Any:
        try:
            node = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(f"{format_line(line)}: not YAML: {error.problem}.") from None
        except yaml.YAMLError as error:
            raise InputError(f"{self.name}: not UTF-8 text: {error}") from None
        except RecursionError:
            raise self._make_size_error() from None
        return None if node is None else self._convert_node(node, keys, format_line)

    def _convert_node(self, node: yaml.Node, keys: Keys, format_line: LineFormatter) -> Any:
        self._value_count += 1  # aliases can multiply a small file
        if self._value_count > MAX_VALUES or len(keys) > MAX_DEPTH:
            raise self._make_size_error()
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [
                self._convert_child(n, n, (*keys, i), format_line) for i, n in enumerate(node.value)
            ]
        block: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = str(key_node.value) if isinstance(key_node, yaml.ScalarNode) else "?"
            value = self._convert_child(key_node, value_node, (*keys, key), format_line)
            if key in block:
                raise InputError(self.format_error((*keys, key), "this key is repeated."))
            block[key] = value
        return block

    def _convert_child(
        self, start: yaml.Node, node: yaml.Node, keys: Keys, format_line: LineFormatter
    ) -> Any:
        self.locations[keys] = format_line(start.start_mark.line + 1)
        return self._convert_node(node, keys, format_line)

    def _make_size_error(self) -> InputError:
        return InputError(
            f"{self.name}: a spec may hold {MAX_VALUES:,} values, nested {MAX_DEPTH} deep, at most."
        )


def _assign_value(block: Any, keys: tuple[str, ...], value: Any) -> Any:
    if not keys:
        return value
    if isinstance(block, list):  # a grid of several blocks
        return [_assign_value(item, keys, value) for item in block]
    if not isinstance(block, Mapping):  # `classifier: forest` is short for {name: forest}
        block = {} if block is None else {"name": block}
    return {**block, keys[0]: _assign_value(block.get(keys[0]), keys[1:], value)}
