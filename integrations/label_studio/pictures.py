"""Getting pictures to where the annotators' browsers can load them, behind the server's login."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from heal_label.errors import HealLabelError
from heal_label.integrations.label_studio.client import Client


def publish(
    client: Client, project_id: int, paths: Sequence[Path], served_root: Path | None
) -> dict[Path, str]:
    """A URL for each picture. Those below `served_root` are read in place, and others uploaded."""
    if served_root is None:
        locations = [_upload(client, project_id, path) for path in paths]
    else:
        _register_folder(client, project_id, paths[0].parent)
        locations = [f"/data/local-files/?d={x.relative_to(served_root).as_posix()}" for x in paths]

    path, _, query = locations[0].partition("?d=")
    response = client.request("GET", path, params={"d": query} if query else None)
    if response.content != paths[0].read_bytes():
        raise HealLabelError(
            f"Label Studio does not serve the picture {client.url}{locations[0]} (HTTP status "
            f"{response.status_code}), so no more tasks were sent. Check its file storage."
        )
    # Without a host, so that the tasks still work when the server's address changes.
    return {x: urlsplit(client.url).path + at for x, at in zip(paths, locations, strict=True)}


def _register_folder(client: Client, project_id: int, folder: Path) -> None:
    storages = client.sdk.import_storage.local
    with client.explained():
        if str(folder) not in {storage.path for storage in storages.list(project=project_id)}:
            storages.create(project=project_id, path=str(folder), title="heal-label pictures")


def _upload(client: Client, project_id: int, path: Path) -> str:
    upload = client.json(
        "POST",
        f"api/projects/{project_id}/import",
        params={"commit_to_project": "false"},  # or the picture would become a task of its own
        files={"file": (path.name, path.read_bytes(), "image/png")},
    )
    stored = client.json("GET", f"api/import/file-upload/{upload['file_upload_ids'][0]}")
    return f"/data/upload/{project_id}/{Path(urlsplit(stored['file']).path).name}"
