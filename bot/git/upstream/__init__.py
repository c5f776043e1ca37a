"""The sources of tags, submodules and LFS objects."""
