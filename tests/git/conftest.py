from tests.workspace.factory import shared_sandbox, workspace_factory

__all__ = ["shared_sandbox", "workspace_factory"]
