import pytest

from bot.cancellation import CancellationToken
from bot.errors import InputError
from bot.masking import mask_secrets
from bot.model.claude import ClaudeModel
from bot.model.protocol import ModelError, ModelRequest
from tests.model.stub_server import HELLO_RESPONSE, make_json_response

REQUEST = ModelRequest(
    "claude-sonnet-5-6", "", [], [{"role": "user", "content": [{"type": "text"}]}]
)
FEDERATION_VARIABLES = {
    "ANTHROPIC_FEDERATION_RULE_ID": "fdrl_1",
    "ANTHROPIC_ORGANIZATION_ID": "org",
}


@pytest.mark.parametrize(
    ("environ", "expected_message"),
    [
        ({}, "ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": " "}, "ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": "dummy…key"}, "Copy it again"),
        ({"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": "gateway:80"}, "must be a URL"),
        (FEDERATION_VARIABLES, "id-token: write"),
        ({"ANTHROPIC_FEDERATION_RULE_ID": "fdrl_1"}, "ANTHROPIC_ORGANIZATION_ID"),
        ({"PROOFBOT_PROVIDER": "other"}, "bedrock, vertex, foundry"),
        ({"PROOFBOT_PROVIDER": "bedrock"}, "AWS_REGION"),
        ({"PROOFBOT_PROVIDER": "vertex"}, "CLOUD_ML_REGION"),
        ({"PROOFBOT_PROVIDER": "foundry"}, "ANTHROPIC_FOUNDRY_API_KEY"),
    ],
)
def test_validate_credentials_names_missing_or_invalid_variable(environ, expected_message):
    with pytest.raises(InputError, match=expected_message):
        ClaudeModel(environ).validate_credentials()


def test_generate_reply_raises_input_error_without_credential():
    with pytest.raises(InputError, match="ANTHROPIC_API_KEY"):
        ClaudeModel({}).generate_reply(REQUEST, CancellationToken())


@pytest.mark.parametrize("name", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
def test_credential_is_stripped_before_use(stub_server, name):
    stub_server.responders, secret = [HELLO_RESPONSE], f"dummy-{name}"
    environ = FEDERATION_VARIABLES | {name: f"{secret}\n", "ANTHROPIC_BASE_URL": stub_server.url}
    ClaudeModel(environ).generate_reply(REQUEST, CancellationToken())
    [request] = stub_server.received_requests
    assert {secret, f"Bearer {secret}"} & set(request.headers.values())
    assert mask_secrets(secret) == "***"


def test_foundry_provider_uses_foundry_client(stub_server):
    stub_server.responders = [HELLO_RESPONSE]
    environ = {
        "PROOFBOT_PROVIDER": "foundry",
        "ANTHROPIC_FOUNDRY_API_KEY": "dummy-azure",
        "ANTHROPIC_FOUNDRY_BASE_URL": f"{stub_server.url}/anthropic",
    }
    reply = ClaudeModel(environ).generate_reply(REQUEST, CancellationToken())
    assert reply.usage.cost_usd == pytest.approx(0.003)
    assert stub_server.received_requests[0].path == "/anthropic/v1/messages"
    assert "dummy-azure" in stub_server.received_requests[0].headers.values()


def make_federated_model(stub_server):
    actions_variables = {
        "ACTIONS_ID_TOKEN_REQUEST_URL": f"{stub_server.url}/token?api-version=2.0",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "dummy-job-token",
    }
    return ClaudeModel(
        FEDERATION_VARIABLES | actions_variables | {"ANTHROPIC_BASE_URL": stub_server.url}
    )


def test_federation_fetches_new_oidc_token_for_each_exchange(stub_server):
    access_token_response = make_json_response(
        {"access_token": "dummy-access", "token_type": "Bearer", "expires_in": 3600}
    )
    stub_server.responders = [
        make_json_response({"value": "dummy-jwt-1"}),
        make_json_response({}, 503),
        make_json_response({"value": "dummy-jwt-2"}),
        access_token_response,
        HELLO_RESPONSE,
    ]
    model = make_federated_model(stub_server)
    model.generate_reply(REQUEST, CancellationToken())
    model.generate_reply(REQUEST, CancellationToken())

    oidc_request, failed_exchange, _, successful_exchange, *model_requests = (
        stub_server.received_requests
    )
    assert oidc_request.path == "/token?api-version=2.0&audience=https%3A%2F%2Fapi.anthropic.com"
    assert oidc_request.headers["authorization"] == "Bearer dummy-job-token"
    assert failed_exchange.body["assertion"] == "dummy-jwt-1"
    assert successful_exchange.body["assertion"] == "dummy-jwt-2"
    assert [request.headers["authorization"] for request in model_requests] == [
        "Bearer dummy-access"
    ] * 2
    assert mask_secrets("dummy-jwt-2 dummy-job-token") == "*** ***"


@pytest.mark.parametrize(
    ("responders", "expected_hint"),
    [
        ([make_json_response({}, 403)], "id-token: write"),
        (
            [make_json_response({"value": "dummy-jwt"}), make_json_response({}, 401)] * 2,
            "federation rule",
        ),
    ],
)
def test_rejected_identity_token_error_includes_hint(stub_server, responders, expected_hint):
    stub_server.responders = responders
    with pytest.raises(ModelError, match=expected_hint):
        make_federated_model(stub_server).generate_reply(REQUEST, CancellationToken())
