"""An in-memory file source."""

import json


class MemoryFiles:
    """A file source over a mapping. Content other than `str` and `bytes` is encoded as JSON."""

    def __init__(self, contents=None):
        self.contents = {
            path: _encode_content(content) for path, content in (contents or {}).items()
        }

    def read_file(self, path, limit):
        return self.contents[path][:limit] if path in self.contents else None

    def list_files(self, directory):
        return sorted(
            path for path in self.contents if not directory or path.startswith(f"{directory}/")
        )


def _encode_content(content):
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content, indent=1)).encode()
