"""Maps the programs and libraries that CI installs with apt to conda-forge packages."""

from bot.environment.ci.job import Job

# Libraries such as OpenSSL and libxml2 are absent, because their bindings publish wheels.
TOOLS_BY_DEBIAN_PACKAGE = frozendict(
    {
        name: name
        for name in (
            *("autoconf", "automake", "bison", "ffmpeg", "fish", "flex", "gettext", "ghostscript"),
            *("graphviz", "imagemagick", "jq", "libtool", "meson", "pandoc", "pkg-config"),
            *("redis-server", "ripgrep", "shellcheck", "tmux", "zsh"),
        )
    }
    | {
        "bats": "bats-core",
        "libmemcached-dev": "libmemcached",
        "libpq-dev": "libpq",
        "librdkafka-dev": "librdkafka",
        "libsodium-dev": "libsodium",
        "libuv1-dev": "libuv",
        "ninja-build": "ninja",
        "poppler-utils": "poppler",
        "protobuf-compiler": "libprotobuf",
        "redis": "redis-server",
        "sqlite3": "sqlite",
        "tesseract-ocr": "tesseract",
    }
)


def list_debian_packages(job: Job) -> list[str]:
    """Return the packages that `job` installs with apt."""
    return [
        argument
        for command in job.commands
        if command.program in ("apt", "apt-get") and "install" in command.arguments
        for argument in command.arguments[command.arguments.index("install") + 1 :]
        if argument[:1].isalnum()
    ]


def list_system_tools(job: Job) -> list[str]:
    return list(filter(None, map(TOOLS_BY_DEBIAN_PACKAGE.get, list_debian_packages(job))))
