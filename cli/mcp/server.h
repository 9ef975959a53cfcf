// MCP's stdio transport: one message a line.
#pragma once

#include "cli/mcp/tool_call.h"

// Serves until the client closes either stream.
int mcp_serve(const McpJail *jail, Error *err) MUST_CHECK;
