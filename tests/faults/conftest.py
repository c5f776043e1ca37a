def pytest_terminal_summary(terminalreporter):
    """Print the number of processes that the passing tests killed."""
    reports = terminalreporter.stats.get("passed", [])
    if kill_count := sum(dict(report.user_properties).get("kills", 0) for report in reports):
        terminalreporter.write_line(f"Recovered from {kill_count} kills.")
