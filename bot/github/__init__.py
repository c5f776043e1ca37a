"""The GitHub client: REST, GraphQL, git remotes, webhook payloads and Markdown escaping."""
