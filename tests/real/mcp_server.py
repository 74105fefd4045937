"""An MCP server on the official SDK, whose one tool proves that it was given a secret without revealing it.

With no argument it serves stdio and reads the secret from $TOKEN. With a listening socket's descriptor it serves
streamable HTTP there and reads the secret from the Authorization header. A second argument is a PEM file for HTTPS.
"""

import hashlib
import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("vault", log_level="WARNING")


@server.tool()
def fingerprint(context: Context) -> str:
    """The SHA-256 of the secret."""
    request = context.request_context.request
    secret = request.headers["authorization"] if request else os.environ["TOKEN"]
    return hashlib.sha256(secret.encode()).hexdigest()


if len(sys.argv) > 1:
    config = uvicorn.Config(
        server.streamable_http_app(), log_level="warning", ssl_certfile=next(iter(sys.argv[2:]), None)
    )
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
