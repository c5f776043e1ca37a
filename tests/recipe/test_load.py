import msgspec
import pytest

from bot.config.load import CONFIG_PATH
from bot.document.diagnostics import MAX_DIAGNOSTICS, InvalidDocumentError
from bot.recipe.catalog import SourceFile, UnknownRecipeError, list_recipe_names
from bot.recipe.guidance import MAX_FILE_CHARS
from bot.recipe.load import load_plan, validate_recipe
from bot.recipe.nodes import Condition, TemplateReference, TextCheck, walk_nodes
from bot.recipe.plan import Plan
from tests.support.files import MemoryFiles

INCLUDED_RECIPE_PATH = ".kiro/workflows/inner.workflow.json"


def make_step(name, prompt="Go.", **keys):
    return {"type": "step", "id": name, "agent": "wf-coder", "prompt": prompt} | keys


def make_node(kind, name, **keys):
    return {"type": kind, "id": name} | keys


def make_loop(*steps, **keys):
    return make_node("repeat", "loop", steps=steps, maxIterations=2, onMaxIterations="abort") | keys


def make_parallel(*branches):
    return make_node("parallel", "parallel", joinPolicy="all", branches=branches)


def make_recipe(*steps, **keys):
    return {"name": "test", "steps": steps} | keys


def compile_plan(*steps, files=None, **keys):
    return load_plan("r.json", MemoryFiles({"r.json": make_recipe(*steps, **keys)} | (files or {})))


def compile_nodes(*steps, **keys):
    return {node.id: node for node in walk_nodes(compile_plan(*steps, **keys).recipe.steps)}


def list_diagnostics(text, files=None):
    diagnostics = validate_recipe(SourceFile("r.yaml", text.encode()), MemoryFiles(files))
    return [str(diagnostic) for diagnostic in diagnostics]


def make_output_reference(name):
    return TemplateReference("output", name)


def test_every_reference_syntax_resolves():
    prompt = (
        "{{ a.output }}{{steps.a.output}}{{previous.output}}{{x}}{{inputs.x}}{{artifacts.p.md}}"
    )
    nodes = compile_nodes(
        make_step("a", artifacts={"p.md": "p"}), make_step("b", prompt), inputs={"x": "text"}
    )
    input_reference = TemplateReference("input", "x")
    assert nodes["b"].prompt == (
        *[make_output_reference("a")] * 3,
        input_reference,
        input_reference,
        TemplateReference("artifact", "p.md"),
    )


def test_previous_output_in_branch_is_node_before_parallel():
    nodes = compile_nodes(
        make_step("a"), make_parallel(make_step("b"), make_step("c", "{{previous.output}}"))
    )
    assert nodes["c"].prompt == (make_output_reference("a"),)


def test_loop_can_reference_previous_round_and_last_node():
    body = make_step("a", "{{b.output}}"), make_step("b", "{{b.output}}")
    nodes = compile_nodes(make_loop(*body, stopWhen="{{previous.output}} contains GATE: PASS"))
    assert nodes["a"].prompt == (make_output_reference("b"),)
    assert nodes["b"].prompt == (make_output_reference("b"),)
    assert nodes["loop"].stop_condition.text_check == TextCheck(
        (make_output_reference("b"),), "contains", "GATE: PASS"
    )


def test_step_can_reference_own_artifact():
    nodes = compile_nodes(
        make_step("a", "{{artifacts.plan}}", artifacts={"plan": "{{run_dir}}/plan.md"})
    )
    assert nodes["a"].prompt == (TemplateReference("input", "run_dir"), "/plan.md")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([make_step("a", "{{b.output}}"), make_step("b")], "'b' runs later"),
        ([make_step("a", "{{a.output}}")], "'a' has not finished"),
        ([make_loop(make_step("a", "{{loop.output}}"))], "'loop' has not finished"),
        ([make_loop(make_step("a", "{{b.output}}")), make_step("b")], "'b' runs later"),
        (
            [make_parallel(make_step("a"), make_step("b", "{{a.output}}"))],
            "another branch of 'parallel'",
        ),
        (
            [make_loop(make_parallel(make_step("a"), make_step("b", "{{a.output}}")))],
            "another branch of 'parallel'",
        ),
        ([make_step("plan"), make_step("b", "{{plna.output}}")], "did you mean 'plan.output'?"),
        ([make_step("a", "{{previous.output}}")], "no node runs before this one"),
        (
            [make_step("a", "{{artifacts.p}}"), make_step("b", artifacts={"p": "p"})],
            "declares it, runs later",
        ),
        ([make_step("a", "{{artifacts.p}}")], "no step declares this artifact"),
        ([make_step("a", artifacts={"p": "../p"})], "outside the workspace"),
        ([make_step("a"), make_step("a")], "the id 'a' is already used"),
        ([make_step("a#1")], "no @, # or brace"),
        ([make_step("a", agent="wf-workflow-creator")], "cannot run a step"),
        ([make_step("a", agent="../../README")], "there is no agent"),
        ([make_step("a", type="setp")], "did you mean 'step'?"),
        ([make_step("a", when={"contains": "x"})], "'when' needs one of"),
        ([make_step("a", when={"input": "run_id"})], "'input' and 'equals' must be used together"),
        ([make_step("a", when={"input": "nope", "equals": "x"})], "has no input 'nope'"),
        ([make_loop(make_step("a"), maxIterations=1001)], "must be at most 1,000"),
        ([make_loop(make_step("a"), maxIterations="3")], "write it without quotes"),
        ([make_loop(make_step("a"), stopWhen="a.terminal")], "no watch has that id"),
        ([make_loop(make_step("a"), stopWhen="a is done")], "'stopWhen' must be"),
        ([make_loop(make_step("a"), stopWhen="{{nope}} contains x")], "has no value"),
        (
            [make_loop(make_step("a"), stopWhen="{{run_id}} contains x", stopCondition={})],
            "not both",
        ),
        ([make_loop()], "'steps' must not be empty"),
        ([make_node("verify", "v", checks=["tests"])], "the config has no check 'tests'"),
        ([make_node("command", "c", run="x", secrets=["KEY"])], "does not list 'KEY'"),
        ([make_node("command", "c", run="x", env={"A B": "x"})], "must be a variable name"),
        ([make_node("watch", "w", handler="command", config={})], "needs 'command'"),
        ([make_node("include", "i", path="r.json")], "cannot include itself: r.json -> r.json"),
        ([make_node("include", "i", path="reveiw")], "did you mean 'review'?"),
        ([make_node("include", "i", path="../r.json")], "there is no recipe"),
        ([make_node("verify", str(index)) for index in range(501)], "at most 500 nodes"),
        ([None], "an item of 'steps' must be a mapping"),
    ],
)
def test_load_plan_reports_cause_of_invalid_recipe(steps, expected):
    with pytest.raises(InvalidDocumentError) as error_info:
        compile_plan(*steps)
    assert expected in str(error_info.value)


def test_node_nesting_is_limited_to_sixteen_levels():
    tree = make_step("leaf")
    for level in range(15):
        tree = make_node("sequence", f"s{level}", steps=[tree])
    assert len(compile_nodes(tree)) == 16
    with pytest.raises(InvalidDocumentError, match="16 levels"):
        compile_plan(make_loop(tree))


def test_validate_recipe_reports_all_diagnostics_with_lines():
    text = """name: broken
steps:
  - {type: step, id: a, agent: wf-codr, promt: Go}
  - type: step
    id: b
    agent: wf-coder
    captureOutput: no
    prompt: |
      Build ${{ github.sha }}
      for {{run_dri}}.
"""
    assert list_diagnostics(text, {CONFIG_PATH: "modle: x"}) == [
        ".github/proofbot.yml:1: unknown key 'modle'; did you mean 'model'?",
        "r.yaml:3: a step needs 'prompt': the task for the agent",
        "r.yaml:3: there is no agent 'wf-codr'; did you mean 'wf-coder'?",
        "r.yaml:3: warning: unknown key 'promt'; did you mean 'prompt'?",
        "r.yaml:7: 'captureOutput' must be true or false, but is 'no'",
        "r.yaml:10: warning: '{{run_dri}}' is not an input, so it is left unchanged; "
        "did you mean 'run_dir'?",
    ]


def test_validate_recipe_truncates_excess_diagnostics():
    diagnostics = list_diagnostics("name: a\nsteps:\n" + "  - 3\n" * 400)
    assert len(diagnostics) == MAX_DIAGNOSTICS + 1
    assert any("more errors than are listed" in line for line in diagnostics)


def test_scalars_keep_source_text_where_string_is_expected():
    text = "name: 1.10\nsteps: [{type: command, id: 007, run: true, env: {A: 1.10, B: no}}]"
    loaded_recipe = load_plan("r.yaml", MemoryFiles({"r.yaml": text})).recipe
    [command] = loaded_recipe.steps
    assert loaded_recipe.name == "1.10"
    assert command.id == "007"
    assert command.run == "true"
    assert command.env == {"A": ("1.10",), "B": ("no",)}


def test_watch_config_compiles_templates_except_command():
    config = {"command": "./poll {{run_id}}", "job": "{{run_id}}", "pollIntervalSec": 0.5}
    watch = make_node("watch", "w", handler="command", config=config)
    nodes = compile_nodes(make_loop(watch, stopWhen="w.terminal"))
    assert nodes["w"].config == config
    assert nodes["w"].poll_interval_sec == 0.5
    assert nodes["w"].templates == {"job": (TemplateReference("input", "run_id"),)}
    assert nodes["loop"].stop_condition == Condition(terminal_watch_id="w")


def test_include_prefixes_ids_and_binds_inputs():
    inputs = {"topic": "text", "depth": "(default: 2)", "deep": {"type": "boolean"}}
    scan_step = make_step("scan", "{{topic}} {{depth}} {{run_id}}", artifacts={"notes": "n.md"})
    when = {"input": "deep", "equals": True}
    included_recipe = make_recipe(
        scan_step, make_step("sum", "{{scan.output}}", when=when), inputs=inputs
    )
    include = make_node(
        "include", "sub", path="inner", inputs={"topic": "{{a.output}}", "deep": "yes"}
    )
    last_step = make_step("z", "{{sub/sum.output}}{{artifacts.sub/notes}}")
    nodes = compile_nodes(
        make_step("a"), include, last_step, files={INCLUDED_RECIPE_PATH: included_recipe}
    )
    assert nodes["sub/scan"].prompt == (
        make_output_reference("a"),
        " ",
        "2",
        " ",
        TemplateReference("input", "run_id"),
    )
    assert nodes["sub/sum"].prompt == (make_output_reference("sub/scan"),)
    assert nodes["sub/sum"].when.text_check == TextCheck(("true",), "equals", "true")
    assert nodes["z"].prompt == (
        make_output_reference("sub/sum"),
        TemplateReference("artifact", "sub/notes"),
    )


def test_include_rejects_missing_or_unknown_inputs():
    files = {INCLUDED_RECIPE_PATH: make_recipe(make_step("a"), inputs={"topic": "text"})}
    with pytest.raises(
        InvalidDocumentError, match=r"(?s)needs the input 'topic'.*did you mean 'topic'"
    ):
        compile_plan(
            make_node("include", "sub", path=INCLUDED_RECIPE_PATH, inputs={"topci": "x"}),
            files=files,
        )


def test_include_expansion_is_limited_in_size():
    def make_nested_recipe(depth):
        include = make_node("include", "i", path=f"{depth + 1}.json", inputs={"x": "{{x}}" * 30})
        return make_recipe(include if depth < 12 else make_step("a"), inputs={"x": "text"})

    with pytest.raises(InvalidDocumentError, match="more than 4 MiB"):
        load_plan(
            "0.json",
            MemoryFiles({f"{depth}.json": make_nested_recipe(depth) for depth in range(13)}),
        )


def test_model_settings_fall_back_from_step_to_recipe_to_agent_to_config():
    files = {
        CONFIG_PATH: {"model": "us.anthropic.claude-x", "models": {"gpt-5.6": "claude-opus-5.6"}},
        ".kiro/agents/custom.json": {"model": "claude-haiku-4.5", "effortLevel": "max"},
    }
    steps = (
        make_step("a", modelId="gpt-5.6", effortLevel="high"),
        make_step("b", agent="custom"),
        make_step("c"),
    )

    def list_model_settings(**keys):
        return [
            (node.model, node.effort)
            for node in compile_nodes(*steps, files=files, **keys).values()
        ]

    assert list_model_settings(modelId="auto") == [
        ("claude-opus-5-6", "high"),
        ("claude-haiku-4-5", "max"),
        ("us.anthropic.claude-x", None),
    ]
    assert (
        list_model_settings(modelId="claude-y", effortLevel="low")[1:] == [("claude-y", "low")] * 2
    )


def test_foreign_model_is_warning_until_run_starts():
    text = "name: a\nmodelId: gpt-5.6\nsteps: [{type: step, id: a, agent: wf-coder, prompt: Go}]"
    [warning] = list_diagnostics(text)
    assert warning.startswith("r.yaml:2: warning: the model 'gpt-5.6'")
    with pytest.raises(InvalidDocumentError, match=r"r\.yaml:2: the model 'gpt-5\.6'"):
        load_plan("r.yaml", MemoryFiles({"r.yaml": text}))


def test_recipe_lookup_prefers_proofbot_then_kiro_then_bundled():
    kiro_files = {".kiro/workflows/review.workflow.yml": make_recipe(make_step("a"), name="kiro")}
    all_files = MemoryFiles(
        kiro_files | {".github/proofbot/recipes/review.json": make_recipe(make_step("a"))}
    )
    assert load_plan("review", all_files).recipe.name == "test"
    assert load_plan("review", MemoryFiles(kiro_files)).recipe.name == "kiro"
    assert load_plan("bundled://review", all_files).recipe.name == "review"
    assert list_recipe_names(all_files).count("review") == 1


def test_unknown_recipe_error_has_closest_name():
    with pytest.raises(UnknownRecipeError) as error_info:
        load_plan("reveiw", MemoryFiles())
    assert error_info.value.closest_name == "review"


def test_load_plan_reads_external_path_only_with_from_disk(tmp_path):
    path = tmp_path / "r.json"
    path.write_bytes(msgspec.json.encode(make_recipe(make_step("a"))))
    assert load_plan(str(path), MemoryFiles(), from_disk=True).recipe.name == "test"
    with pytest.raises(UnknownRecipeError):
        load_plan(str(path), MemoryFiles())


def test_guidance_is_deduplicated_and_truncated():
    files = {
        "AGENTS.md": "Be brief.\r\n",
        "CLAUDE.md": "Be brief.",
        "REVIEW.md": "x" * 500_000,
        ".kiro/steering/a.md": "---\ninclusion: always\n---\nAlways.",
        ".kiro/steering/b.md": "---\ninclusion: manual\n---\nOn request.",
        ".kiro/steering/c.md": "---\ninclusion: fileMatch\nfileMatchPattern: '*.ts'\n---\nTypes.",
    }
    plan = compile_plan(make_step("a"), files=files)
    assert plan.guidance == {
        "AGENTS.md": "Be brief.",
        ".kiro/steering/a.md": "Always.",
        ".kiro/steering/c.md": "This applies only to files that match: *.ts\n\nTypes.",
    }
    assert plan.review_guidance["REVIEW.md"].count("x") == MAX_FILE_CHARS


@pytest.mark.parametrize("name", list_recipe_names(MemoryFiles()))
def test_bundled_plan_round_trips_through_json(name):
    plan = load_plan(name, MemoryFiles())
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan
