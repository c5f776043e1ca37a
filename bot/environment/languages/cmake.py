"""Detects how to build a CMake project and run its tests with CTest."""

import re
import shlex
from collections.abc import Iterable

from bot.environment.candidate import Candidate, ProjectSettings
from bot.environment.entry_points import find_ci_test_run
from bot.environment.project import Project
from bot.environment.versions import format_version, parse_version

NAME = "cmake"
MANIFESTS = ("CMakeLists.txt",)
GENERATED_FILES = ()
TESTS_COVER_SUBPROJECTS = True
MAX_SCRIPT_COUNT = 100
TESTING_PATTERN = re.compile(r"enable_testing\s*\(|include\s*\(\s*CTest\b", re.IGNORECASE)
DOWNLOAD_PATTERN = re.compile(r"FetchContent_Declare|CPMAddPackage", re.IGNORECASE)
OPTION_PATTERN = re.compile(r"option\s*\(\s*(\w+)", re.IGNORECASE)
TEST_OPTION_PATTERN = re.compile(
    r"(?!.*(DISABLE|SKIP|NO_|WITHOUT|FUZZ|CUDA|PERF|INSTALL|SYSTEM))"
    r"(\w+_)?(BUILD_?)?(UNIT_?)?TEST(S|ING)?",
    re.IGNORECASE,
)
DEFINITION_PATTERN = re.compile(r"-D ?(\w+)(?::\w+)?=([\w.+-]+)(?= |$)")
# They select CI's compiler and instrumentation.
MACHINE_DEFINITION_PATTERN = re.compile(
    r"CMAKE_(?!BUILD_TYPE|\w+_STANDARD)|.*(VALGRIND|SANITI|[ATM]SAN|UBSAN|COVERAGE|TIDY)",
    re.IGNORECASE,
)
# `ctest --test-dir` needs this version.
MIN_CMAKE_VERSION = (3, 20)
# CMake 4 rejects a project whose minimum version is lower.
OLDEST_SUPPORTED_POLICY = (3, 5)


def detect_settings(project: Project) -> ProjectSettings:
    paths = [path for path in project.paths if path.endswith((*MANIFESTS, ".cmake"))]
    paths.sort(key=lambda path: path.count("/"))
    scripts = "\n".join(map(project.read_text, paths[:MAX_SCRIPT_COUNT]))
    manifest = project.read_text("CMakeLists.txt")
    if not (
        re.search(r"^\s*project\s*\(", manifest, re.I | re.M) and TESTING_PATTERN.search(scripts)
    ):
        return ProjectSettings(())
    test_options = filter(TEST_OPTION_PATTERN.fullmatch, OPTION_PATTERN.findall(manifest))
    definitions = dict.fromkeys(test_options, "ON")
    tools = (_select_cmake_tool(scripts), "make")
    variants = (
        (_read_ci_definitions(project) | definitions, tools),
        (definitions, tools),
        (definitions, (*tools, "c-compiler", "cxx-compiler")),
    )
    has_downloads = bool(DOWNLOAD_PATTERN.search(scripts))
    return ProjectSettings(
        tuple(
            _build_candidate(project, definitions.items(), tools, has_downloads)
            for definitions, tools in variants
        ),
        shares_workspace="../" in manifest,
    )


def _build_candidate(
    project: Project,
    definitions: Iterable[tuple[str, str]],
    tools: tuple[str, ...],
    has_downloads: bool,
) -> Candidate:
    # Unlike unignored files in the checkout, the temporary directory is kept between checks.
    directory_name = shlex.quote(str("build" / project.directory))
    build_directory = f"$TMPDIR/{directory_name}"
    options = "".join(f" -D{name}={value}" for name, value in definitions)
    if has_downloads:
        options += f" -DFETCHCONTENT_BASE_DIR=$HOME/{directory_name}"
    configure_command = f"cmake -S . -B {build_directory}{options}"
    offline_option = " -DFETCHCONTENT_FULLY_DISCONNECTED=ON" if has_downloads else ""
    compile_command = f"cmake --build {build_directory} --parallel 4"
    return Candidate(
        "CMakeLists.txt",
        f"ctest --test-dir {build_directory} --output-on-failure --no-tests=error",
        setup=(project.build_setup_command(configure_command),) if has_downloads else (),
        build_command=f"{configure_command}{offline_option} && {compile_command}",
        tools=tools,
    )


def _read_ci_definitions(project: Project) -> dict[str, str]:
    run = find_ci_test_run(project, NAME)
    return {
        name: value
        for command in (run.job.commands if run else ())
        if command.program == "cmake" and not command.is_conditional
        for name, value in DEFINITION_PATTERN.findall(" ".join(command.arguments))
        if not MACHINE_DEFINITION_PATTERN.match(name)
    }


def _select_cmake_tool(scripts: str) -> str:
    ranges = re.findall(
        r"cmake_minimum_required\s*\(\s*VERSION\s+(\d+\.\d+)[.\d]*?(?:\.\.\.(\d+\.\d+))?[.\d]*[\s)]",
        scripts,
        re.IGNORECASE,
    )
    minimum_version = max([MIN_CMAKE_VERSION, *(parse_version(low) for low, _ in ranges[:1])])
    has_old_policy = minimum_version < (4,) and any(
        parse_version(high or low) < OLDEST_SUPPORTED_POLICY for low, high in ranges
    )
    return f"cmake>={format_version(minimum_version)}{',<4' if has_old_policy else ''}"
