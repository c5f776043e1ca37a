import html
import re
import time

import pytest

from bot.journal.dates import DAY_SEC
from bot.runtime.topic_database import TopicDatabase
from bot.storage.database import Database
from tests.dashboard.samples import (
    HTML_INJECTION,
    get_visible_text,
    make_owner_client,
    make_run_record,
)


def extract_run_ids(response):
    return re.findall(r'href="/runs/([\w-]+)"', response.text)


@pytest.fixture(params=["sqlite", "postgresql"])
def parametrized_database(request, topic_database):
    if request.param == "sqlite":
        return topic_database
    return TopicDatabase(
        topic_database.resources,
        Database.from_postgresql_url(request.getfixturevalue("postgres_url")),
    )


def test_list_pages_filter_paginate_and_sum_runs(parametrized_database):
    owner_client, now = make_owner_client(parametrized_database), time.time()
    assert "No runs yet" in owner_client.get("/runs").text
    simultaneous_runs = [
        make_run_record(f"t{index:03}", started_at=now - 40 * DAY_SEC, cost_usd=1)
        for index in range(120)
    ]
    recent_runs = [
        make_run_record("a", number=7, verdict="APPROVED", cost_usd=1.5, started_at=now),
        make_run_record(
            "b", "acme/web", number=7, status="failed", cost_usd=0.25, started_at=now - DAY_SEC
        ),
        make_run_record("c", recipe="fix", number=7, cost_usd=2, started_at=now - 2 * DAY_SEC),
    ]
    for record in (*simultaneous_runs, *recent_runs):
        parametrized_database.run_index.upsert_run(record)

    assert extract_run_ids(owner_client.get("/runs?repository=acme/web&status=&number=")) == ["b"]
    assert extract_run_ids(owner_client.get("/runs?status=failed")) == ["b"]
    assert extract_run_ids(owner_client.get("/runs?verdict=APPROVED")) == ["a"]
    assert extract_run_ids(owner_client.get("/runs?recipe=fix")) == ["c"]
    assert extract_run_ids(owner_client.get("/runs?number=7&repository=acme/shop")) == ["a", "c"]

    page = owner_client.get("/runs?recipe=review")
    run_ids = extract_run_ids(page)
    while next_link := re.search(r'rel="next" href="(.*?)"', page.text):
        page = owner_client.get(html.unescape(next_link[1]))
        run_ids += extract_run_ids(page)
    assert run_ids == ["a", "b", *(record.id for record in reversed(simultaneous_runs))]

    spend_text = get_visible_text(owner_client.get("/spend"))
    assert "Total $3.75 Runs 3" in spend_text
    assert f"{time.strftime('%Y-%m-%d', time.gmtime(now - DAY_SEC))} $0.25" in spend_text
    assert "fix 1 $2.00 review 2 $1.75" in spend_text
    assert "acme/shop #7 2 $3.50 acme/web #7 1 $0.25" in spend_text
    assert "Total $123.50" in get_visible_text(
        owner_client.get("/spend?days=90&repository=acme/shop")
    )


def test_invalid_query_returns_400_naming_parameter(owner_client):
    for query in ("status=done", "number=x", f"number={2**70}", "before=nan", "days=0"):
        response = owner_client.get(f"/runs?{query}")
        assert response.status_code == 400
        assert query.partition("=")[0] in get_visible_text(response)
    assert owner_client.get("/runs?recipe=%00").status_code == 400


def test_list_pages_escape_repository_and_recipe_names(topic_database, owner_client):
    topic_database.run_index.upsert_run(
        make_run_record("a", f"/work/{HTML_INJECTION}", recipe=HTML_INJECTION, number=1)
    )
    for url in ("/runs", "/spend", f"/runs?recipe=x{HTML_INJECTION}"):
        page = owner_client.get(url)
        assert HTML_INJECTION in get_visible_text(page)
        assert HTML_INJECTION not in page.text
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
