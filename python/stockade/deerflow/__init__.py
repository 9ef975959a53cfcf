"""A DeerFlow sandbox: `sandbox.use: stockade.deerflow:StockadeSandboxProvider`."""

from stockade.deerflow._provider import StockadeSandboxProvider
from stockade.deerflow._sandbox import StockadeSandbox

__all__ = ["StockadeSandbox", "StockadeSandboxProvider"]
