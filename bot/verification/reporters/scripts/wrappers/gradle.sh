run_build_tool "$@"
