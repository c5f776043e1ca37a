"""The interface through which a host fills its local caches from another machine's."""


class RemoteCache:
    """This base class restores nothing, which suits a host that keeps its state directory."""

    def restore_downloads(self) -> None:
        """Add tools and Git LFS objects to the state directory. Only the first call has effect."""

    def restore_environments(self) -> bool:
        """Add more setup results to the environment cache. Return False if there are no more."""
        return False
