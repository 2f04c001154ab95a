"""Spectral indices: a catalogue's, and the user's own. A formula is parsed, and never executed."""

import ast
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np

from s2superf.core.bands import COARSE, FINE, band_name

LONGEST = 500  # characters
ALIASES = {"ndre": "NDREI"}
SYMBOLS = dict(
    zip(("R", "G", "B", "N", "RE1", "RE2", "RE3", "N2", "S1", "S2"), FINE + COARSE, strict=True)
)
SOIL_FACTOR = (
    0.5  # the catalogue's one default for L is EVI's; SAVI and its kin were published with this
)
_BINARY: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_UNARY: dict[type, Callable[..., Any]] = {ast.USub: np.negative, ast.UAdd: np.positive}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": np.sqrt,
    "abs": np.abs,
    "log": np.log,
    "exp": np.exp,
}


@dataclass(frozen=True)
class Index:
    name: str  # in files and columns
    formula: str  # in our band names and plain numbers
    title: str

    @classmethod
    def parse(cls, text: str) -> "Index":
        """From a catalogue name, or from name=formula."""
        name, own, formula = (part.strip() for part in text.partition("="))
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,23}", name):
            raise ValueError(
                f"write {text[:40]!r} as a name such as NDRE, or as name=(nir-red)/(nir+red)"
            )
        if not own:
            return _from_catalogue(name)
        if len(formula) > LONGEST:
            raise ValueError(f"the formula of {name} is over {LONGEST} characters")
        index = cls(name.lower(), _in_our_terms(formula.replace("^", "**"), {}), name)
        if not index.bands:
            raise ValueError(f"the formula of {name} uses no band")
        return index

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(band for band in FINE + COARSE if band in re.findall(r"\w+", self.formula))

    def of(self, reflectance: Mapping[str, np.ndarray]) -> np.ndarray:
        """float32, with NaN where it is not a finite number."""
        with np.errstate(all="ignore"):
            values = np.asarray(
                _value(ast.parse(self.formula, mode="eval").body, reflectance), np.float32
            )
        known = np.isfinite(values) & np.isfinite([reflectance[band] for band in self.bands]).all(0)
        return np.where(known, values, np.float32("nan"))


def _value(node: ast.expr, bands: Mapping[str, Any]) -> Any:
    """Also the judge of what a formula may hold."""
    match node:
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e30:
            return np.float32(number)
        case ast.Name(id=name) if name in bands:
            return bands[name]
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _BINARY:
            return _BINARY[type(op)](_value(left, bands), _value(right, bands))
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _UNARY:
            return _UNARY[type(op)](_value(operand, bands))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_value(argument, bands))
    raise ValueError(
        f"a formula cannot hold {ast.unparse(node)[:40]!r}; use numbers, + - * / **, "
        f"{', '.join(_FUNCTIONS)} and the bands {', '.join(FINE + COARSE)}"
    )


def _in_our_terms(formula: str, constants: Mapping[str, object]) -> str:
    def renamed(word: re.Match[str]) -> str:
        return str(constants.get(word[0], band_name(word[0]) or word[0]))

    try:
        tree = ast.parse(re.sub(r"\b[A-Za-z]\w*", renamed, formula).strip(), mode="eval")
        with np.errstate(all="ignore"):
            _value(tree.body, dict.fromkeys(FINE + COARSE, np.float32(0.5)))
        return ast.unparse(tree)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(
            f"{formula[:60]!r} is not a formula; check its brackets and signs"
        ) from None


@cache
def _shipped(name: str) -> dict[str, Any]:
    """Awesome Spectral Indices, as spyndex ships it. Only its data is used."""
    return dict(
        json.loads(distribution("spyndex").locate_file(f"spyndex/data/{name}.json").read_text())
    )


def _from_catalogue(name: str) -> Index:
    catalogue = _shipped("spectral-indices-dict")["SpectralIndices"]
    wanted = ALIASES.get(name.lower(), name)
    keys = (
        [wanted] if wanted in catalogue else [k for k in catalogue if k.lower() == wanted.lower()]
    )
    if len(keys) != 1:
        choice = " or ".join(keys) or "one such as NDRE, NDMI, NDWI, EVI or SAVI, or name=formula"
        raise ValueError(f"{name} names no single index; write {choice}")
    entry = catalogue[keys[0]]
    constants = {
        k: v["default"] for k, v in _shipped("constants").items() if v["default"] is not None
    }
    constants |= {} if keys[0].startswith("EVI") else {"L": SOIL_FACTOR}
    for symbol, band in SYMBOLS.items():
        wavelength = _shipped("bands")[symbol]["platforms"]["sentinel2a"]["wavelength"]
        constants |= {symbol: band, f"lambda{symbol}": wavelength}
    if lacking := [symbol for symbol in entry["bands"] if symbol not in constants]:
        raise ValueError(f"{keys[0]} needs {', '.join(lacking)}, which these ten bands do not give")
    return Index(
        name.lower(),
        _in_our_terms(entry["formula"], constants),
        f"{name.upper()}, {entry['long_name']}",
    )
