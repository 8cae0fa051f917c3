"""morgen turns a symbolic regression problem into a standalone NumPy module."""

from morgen.errors import DeclarationError
from morgen.problem import Problem
from morgen.symbolic import axes, hat, logsumexp, relu, sigmoid, softplus, where

__all__ = [
    "DeclarationError",
    "Problem",
    "axes",
    "hat",
    "logsumexp",
    "relu",
    "sigmoid",
    "softplus",
    "where",
]
