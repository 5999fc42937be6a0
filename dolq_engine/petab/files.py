"""The files of a PEtab problem, read by the `petab` library.

Its `Problem` and its linter are not used: one fetches addresses, and the other evaluates formulas.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dolq_engine.data.decoding import decoded
from dolq_engine.errors import InputError

try:
    import yaml
    from jsonschema import ValidationError
    from petab import v1
except ImportError:
    raise InputError('PEtab needs its library: pip install "dolq-engine[petab]"') from None

Row = dict[str, Any]


@dataclass(frozen=True)
class Files:
    """A row has no entry for a blank cell."""

    model: Path
    conditions: list[Row]
    observables: list[Row]
    measurements: list[Row]
    parameters: list[Row]


def read_files(path: Path) -> Files:
    index = _index(path)
    [problem] = index["problems"]

    def located(names: str | list[str]) -> list[Path]:
        names = [names] if isinstance(names, str) else names
        for name in (name for name in names if "://" in name):
            raise InputError(f"{name} is an address, and nothing is fetched: name a local copy")
        return [path.parent / name for name in names]

    def rows(names: str | list[str], read: Callable[[Path], Any]) -> list[Row]:
        return [row for file in located(names) for row in _rows(file, read)]

    return Files(
        located(problem["sbml_files"])[0],
        rows(problem["condition_files"], v1.get_condition_df),
        rows(problem["observable_files"], v1.get_observable_df),
        rows(problem["measurement_files"], v1.get_measurement_df),
        rows(index["parameter_file"], v1.get_parameter_df),
    )


def _index(path: Path) -> Any:
    try:
        index = yaml.safe_load(decoded(path.read_bytes()))
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    except yaml.YAMLError as error:
        raise InputError(f"it is not YAML ({' '.join(str(error).split()):.200})") from None
    if not isinstance(index, dict) or "format_version" not in index:
        raise InputError("it has no format_version, so it is no PEtab problem")
    if (version := str(index["format_version"])).split(".")[0] != "1":
        raise InputError(f"it is in PEtab format {version}, and only format 1 is supported")
    if extensions := index.get("extensions"):
        raise InputError(f"it uses the extensions {extensions!s:.80}, which are not supported")
    try:
        v1.yaml.validate_yaml_syntax(index)
    except ValidationError as error:
        raise InputError(f"{error.message:.200}") from None
    if len(index["problems"]) != 1 or len(index["problems"][0]["sbml_files"]) != 1:
        raise InputError("only one problem with one model is supported")
    if "observable_files" not in index["problems"][0]:
        raise InputError("it names no observable_files")
    return index


def _rows(file: Path, read: Callable[[Path], Any]) -> list[Row]:
    try:
        with warnings.catch_warnings(action="ignore"):
            table = read(file.resolve())
        table = table.reset_index() if table.index.name else table
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, KeyError, AssertionError, AttributeError) as error:
        raise InputError(f"cannot read {file}: {' '.join(str(error).split()):.200}") from None
    cells = table.astype(object).where(table.notna(), "").to_dict("records")
    return [{key: x for key, x in row.items() if str(x).strip()} for row in cells]
