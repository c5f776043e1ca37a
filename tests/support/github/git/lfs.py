"""The download operation of the Git LFS batch API."""

from flask import Response, jsonify, request

from ..state.github_state import FakeGitHubState

BATCH_ROUTE = "/<owner>/<name>.git/info/lfs/objects/batch"


def serve_batch(github_state: FakeGitHubState, owner: str, name: str) -> Response:
    credential = github_state.accounts.authenticate_request(request.headers.get("Authorization"))
    repo = github_state.find_repo(f"{owner}/{name}", credential)
    if repo is None:
        return Response(status=404 if credential else 401)
    objects = request.get_json(force=True)["objects"]
    for entry in objects:
        if (content := repo.lfs_objects.get(entry["oid"])) is None:
            entry["error"] = {"code": 404, "message": "Object does not exist on the server"}
        else:
            url = github_state.create_download_url(content, "application/octet-stream")
            entry["actions"] = {"download": {"href": url}}
    return jsonify(objects=objects)
