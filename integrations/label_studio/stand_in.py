"""A program in the annotator's seat, which uses the same API calls as the editor."""

from collections.abc import Iterator, Sequence
from typing import Any

from heal_label.geometry.boxes import Boxes
from heal_label.integrations.label_studio.client import Client
from heal_label.integrations.label_studio.results import Result, to_results
from heal_label.rendering.view import BevView


class StandIn:
    def __init__(self, client: Client, project_id: int) -> None:
        self._client, self._project_id = client, project_id

    def next_task(self) -> dict[str, Any] | None:
        """What the labelling stream serves, and holds until it is submitted or skipped."""
        response = self._client.request("GET", f"api/projects/{self._project_id}/next")
        return None if response.status_code == 404 else dict(response.raise_for_status().json())

    def tasks(self) -> Iterator[dict[str, Any]]:
        while task := self.next_task():
            yield task

    def submit(self, task: dict[str, Any], results: Sequence[Result], skip: bool = False) -> int:
        """Returns the annotation's id."""
        annotation: dict[str, Any] = {"result": results, "was_cancelled": skip}
        annotation["parent_prediction"] = next((x["id"] for x in task["predictions"]), None)
        path = f"api/tasks/{task['id']}/annotations"
        return int(self._client.json("POST", path, json=annotation)["id"])

    def draw(self, task: dict[str, Any], boxes: Boxes) -> int:
        """Submit these boxes, sliders set, in place of the pre-annotations."""
        results = to_results(boxes, BevView(**task["data"]["view"]))
        drawn = (x for x in results if x["from_name"] != "crop")
        return self.submit(task, [x | {"id": f"drawn-{x['id']}", "meta": {}} for x in drawn])
