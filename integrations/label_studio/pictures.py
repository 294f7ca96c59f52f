"""Getting pictures to where the annotators' browsers can load them, behind the server's login."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from urllib.parse import urlsplit

from heal_label.errors import HealLabelError
from heal_label.integrations.label_studio.client import Client

_FILES_PER_REQUEST = 50


def publish(
    client: Client, project_id: int, paths: Sequence[Path], served_root: Path | None
) -> dict[Path, str]:
    """A URL for each picture. Those below `served_root` are read in place, and others uploaded."""
    if served_root is None:
        locations = _upload(client, project_id, paths)
    else:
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


def register_folder(client: Client, project_id: int, folder: Path) -> None:
    """The server reads local files only from folders that a project has as its storage."""
    folder.mkdir(parents=True, exist_ok=True)
    storages = client.sdk.import_storage.local
    with client.explained():
        if str(folder) not in {storage.path for storage in storages.list(project=project_id)}:
            storages.create(project=project_id, path=str(folder), title="heal-label pictures")


def _upload(client: Client, project_id: int, paths: Sequence[Path]) -> list[str]:
    # A project whose tasks have more than one field refuses pictures, so another one holds them.
    holder = client.project_described(
        f"Pictures of project {project_id}",
        f"heal-label keeps the pictures of project {project_id} here. Its tasks need them.",
    )
    locations = []
    for batch in batched(paths, _FILES_PER_REQUEST):
        ids = client.imported(
            holder,
            params={"commit_to_project": "false"},  # or each picture would become a task
            files={path.name: (path.name, path.read_bytes()) for path in batch},
        )["file_upload_ids"]
        listing = f"api/projects/{holder}/file-uploads"
        stored = {x["id"]: x["file"] for x in client.json("GET", listing, params={"ids": str(ids)})}
        locations += [f"/data/upload/{holder}/{Path(urlsplit(stored[x]).path).name}" for x in ids]
    return locations
