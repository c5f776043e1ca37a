"""The candidates for Go, Rust, Maven, Gradle, Ruby and CMake, and for any other language."""

import pytest

from bot.environment.detection import detect_projects
from tests.environment.projects import build_files, build_workflow

GO_MODULE = {"go.mod": "go 1.24\n", "a_test.go": ""}
RUST_CRATE = {"Cargo.toml": "", "src/lib.rs": "#[test]"}
MAVEN_PROJECT = {"pom.xml": "", "src/test/java/ATest.java": ""}
GRADLE_PROJECT = {"build.gradle": "", "src/test/java/ATest.java": ""}
RUBY_GEM = {"Gemfile": "", "Rakefile": "Rake::TestTask.new", "test/a_test.rb": ""}
CMAKE_PROJECT = {"CMakeLists.txt": "project(a)\nenable_testing()\n"}


def detect_candidates(contents):
    (project,) = detect_projects(build_files(contents))
    return project.settings.candidates


def build_setup_workflow(action, name, *versions):
    step = {"uses": f"{action}@v1", "with": {name: "${{ matrix.version }}"}}
    return build_workflow(step, strategy={"matrix": {"version": versions}})


def build_gradle_wrapper(version):
    properties = f"distributionUrl=gradle-{version}-bin.zip"
    return {"gradlew": "", "gradle/wrapper/gradle-wrapper.properties": properties}


GO_CI = build_setup_workflow("actions/setup-go", "go-version", "1.21", "1.22.x")
JAVA_CI = build_setup_workflow("actions/setup-java", "java-version", "11", "21", "22", "26-ea")


@pytest.mark.parametrize(
    ("contents", "expected_tool"),
    [
        (GO_MODULE, "go=1.24"),
        (GO_MODULE | GO_CI, "go=1.24"),
        (GO_MODULE | {"go.mod": "go 1.12"}, "go>=1.12"),
        (GO_MODULE | {"go.mod": "go 1.12"} | GO_CI, "go=1.22"),
        (GO_MODULE | {"go.mod": "go 1.23\ntoolchain go1.25.1"}, "go=1.25"),
        (GO_MODULE | {"go.work": "go 1.25"}, "go=1.25"),
        (RUST_CRATE, "rust"),
        (RUST_CRATE | {"Cargo.toml": '[package]\nrust-version = "1.70"'}, "rust>=1.70"),
        (RUST_CRATE | {"rust-toolchain.toml": '[toolchain]\nchannel = "1.85.1"'}, "rust=1.85"),
        (RUST_CRATE | {"rust-toolchain": "nightly-2026-01-01"}, "rust"),
        (MAVEN_PROJECT, "openjdk=17"),
        (MAVEN_PROJECT | JAVA_CI, "openjdk=21"),
        (MAVEN_PROJECT | {"pom.xml": "<source>1.6</source>"}, "openjdk=8"),
        (MAVEN_PROJECT | {".tool-versions": "java temurin-25.0.1"}, "openjdk=25"),
        (GRADLE_PROJECT | JAVA_CI | build_gradle_wrapper("6.3"), "openjdk=11"),
        (GRADLE_PROJECT | {"build.gradle": "JavaLanguageVersion.of(21)"}, "openjdk=21"),
        (RUBY_GEM | {".ruby-version": "ruby-3.3.5\n"}, "ruby=3.3"),
        (RUBY_GEM | {"Gemfile": 'ruby "3.4.1"'}, "ruby=3.4.1"),
        (CMAKE_PROJECT, "cmake>=3.20"),
        (CMAKE_PROJECT | {"a.cmake": "cmake_minimum_required(VERSION 2.8.12)"}, "cmake>=3.20,<4"),
        (CMAKE_PROJECT | {"a.cmake": "cmake_minimum_required(VERSION 3.1...3.28)"}, "cmake>=3.20"),
        ({"test/a.bats": ""}, "bats-core"),
    ],
)
def test_first_candidate_has_declared_toolchain(contents, expected_tool):
    assert detect_candidates(contents)[0].tools[0] == expected_tool


@pytest.mark.parametrize(
    ("contents", "expected_text"),
    [
        (GO_MODULE | build_workflow("go test -race -tags unit ."), "go test -tags unit ./..."),
        (RUST_CRATE | build_workflow("cargo test --features 'a b'"), "--features 'a b'"),
        (MAVEN_PROJECT | GRADLE_PROJECT, "mvn --batch-mode --offline"),
        (MAVEN_PROJECT | GRADLE_PROJECT | build_workflow("gradle check"), "gradle --no-daemon"),
        (GRADLE_PROJECT | build_gradle_wrapper("9.1"), "bash gradlew"),
        (RUBY_GEM, "bundle exec rake test"),
        (RUBY_GEM | {"spec/a_spec.rb": ""}, "bundle exec rspec && bundle exec rake test"),
        (CMAKE_PROJECT, "ctest --test-dir $TMPDIR/build"),
        ({"Makefile": "check:\n\t./run"}, "make check"),
    ],
)
def test_first_candidate_has_test_command_of_project(contents, expected_text):
    assert expected_text in detect_candidates(contents)[0].test_command


@pytest.mark.parametrize(
    "contents",
    [
        {"go.mod": ""},
        {"Cargo.toml": "", "src/lib.rs": ""},
        {"pom.xml": "", "build.gradle": ""},
        {"Gemfile": ""},
        {"CMakeLists.txt": "project(a)"},
        {"Makefile": "test: format\nformat:\n\tclang-format -i a.c"},
        {"Makefile": "test:\n\tdocker compose run tests"},
    ],
)
def test_project_without_usable_tests_is_not_detected(contents):
    assert detect_projects(build_files(contents)) == []


@pytest.mark.parametrize(
    ("contents", "expected_commands"),
    [
        (GO_MODULE, []),
        (GO_MODULE | {"Makefile": "lint:\n\tgo vet ./..."}, ["go vet ./..."]),
        (RUST_CRATE | {"clippy.toml": ""}, []),
        (RUST_CRATE | build_workflow("cargo fmt", "cargo clippy --all"), ["cargo clippy --all"]),
        (RUBY_GEM | build_workflow("bundle exec rubocop -A"), []),
    ],
)
def test_linters_are_read_only_commands_that_project_runs(contents, expected_commands):
    linters = detect_candidates(contents)[0].linters
    assert [linter.command for linter in linters] == expected_commands


def test_ruby_has_fallback_without_bundler():
    assert ("rake test", ()) in [(c.test_command, c.setup) for c in detect_candidates(RUBY_GEM)]


def test_cmake_enables_tests_and_portable_options_of_ci():
    manifest = CMAKE_PROJECT["CMakeLists.txt"] + 'option(A_BUILD_TESTS "" OFF)'
    workflow = build_workflow("cmake -B b -DA_XML=ON -DCMAKE_C_COMPILER=clang -DA_ASAN=ON", "ctest")
    candidate = detect_candidates({"CMakeLists.txt": manifest} | workflow)[0]
    assert "-B $TMPDIR/build -DA_XML=ON -DA_BUILD_TESTS=ON &&" in candidate.build_command
    assert candidate.setup == ()


def test_cmake_downloads_dependencies_in_setup():
    candidate = detect_candidates(CMAKE_PROJECT | {"a.cmake": "FetchContent_Declare(b)"})[0]
    assert candidate.setup == ("cmake -S . -B $TMPDIR/build -DFETCHCONTENT_BASE_DIR=$HOME/build",)
    assert "-DFETCHCONTENT_FULLY_DISCONNECTED=ON" in candidate.build_command


def test_other_language_repeats_install_build_and_test_steps_of_ci():
    workflow = build_workflow("sudo apt-get update", "mix deps.get", "mix compile", "mix test")
    (candidate,) = detect_candidates(workflow)
    assert candidate.setup == ("mix deps.get",)
    assert candidate.test_command == "mix compile && mix test"
