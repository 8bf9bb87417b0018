apiVersion: v2
name: longhaul
description: Front ends and worker pools that run slow MCP tool calls as durable tasks.
version: 0.1.0
# The first release that can sleep before it stops a container.
kubeVersion: '>=1.30.0-0'
