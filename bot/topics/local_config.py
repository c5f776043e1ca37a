"""Saves the config that a local `setup` run proposes."""

from pathlib import Path

from bot.config.load import CONFIG_PATH, find_config_path
from bot.document.file_source import DirectoryFiles
from bot.engine.configuration.node import find_proposed_config
from bot.engine.node_context import NodeContext, NodeFailed, NoPullRequest
from bot.errors import InputError
from bot.recipe.nodes import ConfigureNode


class LocalConfigIntegration(NoPullRequest):
    def __init__(self, node: ConfigureNode) -> None:
        self._overwrite = node.overwrite

    def push_changes(self, node_context: NodeContext) -> None:
        proposal = find_proposed_config(node_context.run)
        if proposal is None:
            return
        files = DirectoryFiles(Path(node_context.run.start_event.origin.checkout_path))
        path = find_config_path(files) or CONFIG_PATH
        try:
            files.write_file(path, proposal.text, overwrite=self._overwrite)
        except InputError as error:
            raise NodeFailed(str(error)) from error
