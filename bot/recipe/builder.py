"""Conversion of a `RecipeTree` to executable nodes, validated against the repository."""

from typing import Any

from bot.config.settings import Config
from bot.document.diagnostics import DiagnosticCollector, quote_text
from bot.document.file_source import FileSource
from bot.document.value import DocumentValue
from bot.recipe import nodes
from bot.recipe.agent import Agent
from bot.recipe.catalog import find_agent, list_agent_names
from bot.recipe.conditions import ConditionParser
from bot.recipe.model_ids import resolve_model_id
from bot.recipe.references import ReferenceResolver
from bot.recipe.tree import NodeLocation, RecipeTree

RECIPE_WRITER_AGENT = "wf-workflow-creator"


class RecipeBuilder:
    """Builds a `Recipe` and collects the agents that its steps reference.

    With `strict`, warnings about conditions that would fail a run become errors.
    """

    def __init__(
        self,
        tree: RecipeTree,
        config: Config,
        files: FileSource,
        diagnostics: DiagnosticCollector,
        *,
        strict: bool,
    ) -> None:
        self._tree = tree
        self._config = config
        self._files = files
        self._diagnostics = diagnostics
        self._strict = strict
        self._reference_resolver = ReferenceResolver(tree, diagnostics)
        self._condition_parser = ConditionParser(tree, self._reference_resolver, diagnostics)
        self.agents: dict[str, Agent] = {}

    def build_recipe(self) -> nodes.Recipe:
        scope = self._tree.root_scope
        return nodes.Recipe(
            name=scope.root["name"].text,
            steps=self._build_nodes(self._tree.root_locations),
            description=scope.root["description"].text,
            inputs=scope.inputs,
            inject_request=scope.root["injectOriginalUserRequest"].get_or_default(True),
        )

    def _build_nodes(self, locations: list[NodeLocation]) -> tuple[nodes.Node, ...]:
        return tuple(self._build_node(location) for location in locations if location.kind)

    def _build_node(self, location: NodeLocation) -> nodes.Node:
        common_fields: dict[str, Any] = {
            "id": location.id,
            "when": self._condition_parser.parse_condition(location, "when"),
        }
        value = location.value
        match location.kind:
            case "step":
                return self._build_step_node(location, common_fields)
            case "repeat":
                return self._build_repeat_node(location, common_fields)
            case "watch":
                return self._build_watch_node(location, common_fields)
            case "command":
                return self._build_command_node(location, common_fields)
            case "verify":
                return nodes.VerifyNode(
                    **common_fields, checks=self._resolve_check_names(value["checks"])
                )
            case "parallel":
                branches = self._build_nodes(location.children)
                join_policy = value["joinPolicy"].to_builtins()
                return nodes.ParallelNode(
                    **common_fields, branches=branches, join_policy=join_policy
                )
            case "include" if location.included_scope:
                self._reference_resolver.bind_include_inputs(location, location.included_scope)
                steps = self._build_nodes(location.children)
                return nodes.IncludeNode(**common_fields, steps=steps, path=value["path"].text)
        return nodes.SequenceNode(**common_fields, steps=self._build_nodes(location.children))

    def _build_step_node(
        self, location: NodeLocation, common_fields: dict[str, Any]
    ) -> nodes.StepNode:
        value = location.value
        agent = self._resolve_agent(value["agent"])
        artifacts = {}
        for name, path_value in value["artifacts"].entries.items():
            path = self._reference_resolver.compile_template(path_value, location)
            self._reference_resolver.validate_path(path, path_value)
            artifacts[location.scope.prefix + name] = path
        return nodes.StepNode(
            **common_fields,
            agent=agent.name,
            prompt=self._reference_resolver.compile_template(
                value["prompt"], location, step_artifacts=artifacts
            ),
            model=self._resolve_model(location, agent),
            effort=_get_inherited_setting(location, "effortLevel").text or agent.effort,
            artifacts=artifacts,
            capture_output=value["captureOutput"].get_or_default(True),
            completion=self._condition_parser.parse_condition(location, "completion", artifacts),
            verify=value["verify"].get_or_default(False),
        )

    def _resolve_agent(self, value: DocumentValue) -> Agent:
        name = value.text
        if name == RECIPE_WRITER_AGENT:
            self._diagnostics.add_error(value, f"'{name}' writes recipes, and cannot run a step")
        elif value and name not in self.agents:
            if agent := find_agent(name, self._files, self._diagnostics):
                self.agents[name] = agent
            elif not self._diagnostics.is_full(is_warning=False):
                agent_names = set(list_agent_names(self._files)) - {RECIPE_WRITER_AGENT}
                self._diagnostics.add_error(
                    value, f"there is no agent {quote_text(name)}", (name, agent_names)
                )
        return self.agents.get(name, Agent(name, ""))

    def _resolve_model(self, location: NodeLocation, agent: Agent) -> str:
        model_setting = _get_inherited_setting(location, "modelId")
        name = model_setting.text or agent.model or self._config.model
        model = resolve_model_id(name, self._config)
        if model is None:
            agent_suffix = "" if model_setting else f" of the agent {quote_text(agent.name)}"
            message = (
                f"the model {quote_text(name)}{agent_suffix} is not an Anthropic model; "
                "map it to one under 'models' in the config"
            )
            error_location = model_setting or location.value["agent"]
            self._diagnostics.add_diagnostic(
                error_location, message, None, is_warning=not self._strict
            )
        return model or name

    def _build_repeat_node(
        self, location: NodeLocation, common_fields: dict[str, Any]
    ) -> nodes.RepeatNode:
        return nodes.RepeatNode(
            **common_fields,
            steps=self._build_nodes(location.children),
            max_iterations=int(location.value["maxIterations"].get_or_default(1)),
            on_max_iterations=location.value["onMaxIterations"].to_builtins(),
            stop_condition=self._condition_parser.parse_stop_condition(location),
            verify=location.value["verify"].get_or_default(True),
        )

    def _build_watch_node(
        self, location: NodeLocation, common_fields: dict[str, Any]
    ) -> nodes.WatchNode:
        config = location.value["config"]
        self._warn_if_templated(config["command"], "read the input on standard input instead")
        return nodes.WatchNode(
            **common_fields,
            handler=location.value["handler"].to_builtins(),
            config=config.get_or_default({}),
            templates={
                key: self._reference_resolver.compile_template(value, location)
                for key, value in config.entries.items()
                if key != "command" and isinstance(value.content, str)
            },
            poll_interval_sec=config["pollIntervalSec"].get_or_default(
                nodes.DEFAULT_POLL_INTERVAL_SEC
            ),
            idle_timeout_sec=location.value["idleTimeoutSec"].get_or_default(None),
        )

    def _build_command_node(
        self, location: NodeLocation, common_fields: dict[str, Any]
    ) -> nodes.CommandNode:
        value = location.value
        self._warn_if_templated(value["run"], "pass the value through 'env'")
        for secret in value["secrets"].elements:
            if secret.text not in self._config.secrets:
                message = f"the config's 'secrets' does not list {quote_text(secret.text)}"
                self._diagnostics.add_error(secret, message, (secret.text, self._config.secrets))
        env = value["env"].entries
        return nodes.CommandNode(
            **common_fields,
            run=value["run"].text,
            env={
                name: self._reference_resolver.compile_template(text, location)
                for name, text in env.items()
            },
            secrets=value["secrets"].texts,
            timeout_sec=value["timeoutSec"].get_or_default(nodes.DEFAULT_COMMAND_TIMEOUT_SEC),
        )

    def _warn_if_templated(self, command: DocumentValue, hint: str) -> None:
        if "{{" in command.text:
            template_location = command.locate_offset(command.text.index("{{"))
            self._diagnostics.add_warning(
                template_location, f"templates are not expanded in a command line; {hint}"
            )

    def _resolve_check_names(self, names: DocumentValue) -> tuple[str, ...]:
        local_check_names = [check.name for check in self._config.checks]
        for name in (name for name in names.elements if name.text not in local_check_names):
            if any(check.name == name.text for check in self._config.ci_checks):
                message = f"{quote_text(name.text)} is a CI check, which a 'verify' node cannot run"
            else:
                message = f"the config has no check {quote_text(name.text)}"
            self._diagnostics.add_error(name, message, (name.text, local_check_names))
        return names.texts


def _get_inherited_setting(location: NodeLocation, key: str) -> DocumentValue:
    """Return `key` from the step, its recipe or the nearest including recipe that sets it."""
    sources = [location.value, *(scope.root for scope in location.scope.list_scope_chain())]
    settings = (source[key] for source in sources if source[key].text not in ("", "auto"))
    return next(settings, DocumentValue(location.value.file, location.value.line))
