"""Selects the sandbox backends that a test runs on."""

CONFINING_BACKENDS = ["bubblewrap", "sandbox-runtime"]


def restrict_backends(*backends):
    def mark_test(test):
        test.BACKENDS = backends
        return test

    return mark_test
