"""A deepagents backend: `create_deep_agent(backend=StockadeSandbox())`."""

from stockade.deepagents._sandbox import ARTIFACT_PATHS, SYSTEM_PATHS, StockadeSandbox

__all__ = ["ARTIFACT_PATHS", "SYSTEM_PATHS", "StockadeSandbox"]
