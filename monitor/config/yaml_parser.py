"""YAML with bounds on its size, no key given twice, and errors that quote none of it."""

from typing import Any

import yaml

from monitor.errors import InputError

MAX_CONFIG_VALUES = 20_000  # after aliases are expanded
MAX_CONFIG_DEPTH = 16


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key `{key.value}` is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_yaml(data: bytes, what: str) -> Any:
    try:
        tree = yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a password.
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{what} is not valid YAML{line}: {error.problem}{_invisible(data)}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{what} is not UTF-8 text (position {error.position}); save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{what} is nested more than {MAX_CONFIG_DEPTH} levels deep") from None
    except ValueError as error:
        raise InputError(f"{what} is not valid YAML: {error}") from None
    _check_size(tree, what)
    return tree


def _invisible(data: bytes) -> str:
    """The causes of a syntax error that cannot be seen in an editor."""
    for letter, name in ("\t", "a tab"), ("\xa0", "a no-break space"):
        before, found, _ = data.partition(letter.encode())
        if found:
            return f". Line {len((before + found).splitlines())} has {name}, where YAML needs plain spaces"
    return ""


def _check_size(tree: Any, what: str) -> None:
    level, count = [tree], 0
    for _ in range(MAX_CONFIG_DEPTH):
        nested = [node.values() if isinstance(node, dict) else node for node in level if isinstance(node, dict | list)]
        count += sum(map(len, nested))
        if count > MAX_CONFIG_VALUES:
            raise InputError(f"{what} holds more than the limit of {MAX_CONFIG_VALUES:,} values")
        level = [child for children in nested for child in children]
    if level:
        raise InputError(f"{what} is nested more than {MAX_CONFIG_DEPTH} levels deep")
