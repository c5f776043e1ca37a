import json

import msgspec

from bot.storage.job_queue import Job, JobLease


def test_job_lease_round_trips_as_released_json_array():
    lease = JobLease("lease-id", Job("name", "queue", "acme/shop"), 2, 1.5)
    released_json = '["lease-id", ["name", "queue", "acme/shop"], 2, 1.5]'
    assert json.dumps(msgspec.to_builtins(lease)) == released_json
    assert msgspec.convert(json.loads(released_json), JobLease) == lease
