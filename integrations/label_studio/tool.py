"""Label Studio behind the `AnnotationTool` protocol."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

from heal_label.errors import HealLabelError
from heal_label.geometry.boxes import Boxes
from heal_label.integrations.label_studio import pages, pictures, records
from heal_label.integrations.label_studio.client import Client
from heal_label.integrations.label_studio.results import (
    from_results,
    is_partial_in,
    review_in,
    to_extent,
    to_results,
    to_review,
)
from heal_label.loop.annotation_tool import (
    PreparedTask,
    Project,
    ProjectGoneError,
    Submission,
    TaskOutcome,
)
from heal_label.workspace.records.tasks import Task
from heal_label.workspace.store import PICTURES, SERVED

_MAX_TITLE_LENGTH = 50
_RECENT_TASKS, _MAX_RECENT_TASKS = 100, 500
_PREDICTIONS_PER_REQUEST = 500
_WITH_RECORD = "id,data,meta,predictions,result"
_WITH_ANNOTATIONS = "id,updated_at,annotations,result,was_cancelled,lead_time"


class LabelStudioTool:
    def __init__(self, client: Client, workspace: Path | None = None) -> None:
        """`workspace` is given if the server is its own, and so can read its pictures."""
        self.client, self._workspace = client, workspace
        self._project_id = 0

    def check(self) -> None:
        self.client.json("GET", "api/current-user/whoami")

    def create_project(self, title: str, token: str, classes: Sequence[str]) -> Project:
        project_id = self.client.project_described(
            title[:_MAX_TITLE_LENGTH].strip(),
            f"Filled and ranked by heal-label ({token})",
            label_config=pages.labelling_config(classes, {}),
            expert_instruction=pages.instructions(),
            sampling="Uncertainty sampling",  # serves the lowest score first
            show_collab_predictions=True,
            enable_empty_annotation=True,
        )
        if not self.client.json("GET", "api/dm/views", params={"project": project_id}):
            self.client.json(
                "POST", "api/dm/views", json={"project": project_id, "data": pages.TABLE}
            )
        created_at = self.client.json("GET", f"api/projects/{project_id}")["created_at"]
        return {"id": project_id, "created_at": created_at}

    def open_project(self, project: Project) -> str:
        response = self.client.request("GET", f"api/projects/{project['id']}")
        # Another server may well have a project with the same number.
        if (
            response.status_code == 404
            or self.client.body_of(response)["created_at"] != project["created_at"]
        ):
            raise ProjectGoneError(
                f"Label Studio at {self.client.url} does not have this workspace's project "
                f"{project['id']}. Correct LABEL_STUDIO_URL, or if the project is gone for good, "
                "run `heal-label push --new-project`. Labels already pulled are kept."
            )
        self._project_id = project["id"]
        if self._workspace:  # each time, as the workspace may have moved
            pictures.register_folder(self.client, self._project_id, self._workspace / PICTURES)
        return f"{self.client.url}/projects/{self._project_id}"

    def set_classes(self, classes: Sequence[str], renamed: Mapping[str, str]) -> None:
        parsed = self.client.json("GET", f"api/projects/{self._project_id}")["parsed_label_config"]
        present = parsed.get("box", {}).get("labels", [])
        buttons = list(dict.fromkeys(renamed.get(x, x) for x in [*present, *classes]))
        config = pages.labelling_config(buttons, {x: renamed[x] for x in present if x in renamed})
        with self.client.explained():
            self.client.sdk.projects.update(
                self._project_id, label_config=config, expert_instruction=pages.instructions()
            )

    def stamps(self, known: Mapping[int, str | None]) -> Mapping[int, str | None]:
        """From the newest down, until many in a row are as we know them."""
        recent: dict[int, str | None] = {}
        for total, page in self.client.newest_tasks(self._project_id, _RECENT_TASKS):
            recent |= {x["id"]: x["updated_at"] for x in page}
            if (
                total != len(known)
                or recent.keys() - known.keys()
                or len(recent) > _MAX_RECENT_TASKS
            ):
                break
            if len(recent) == total or all(
                known[x["id"]] == x["updated_at"] for x in page[len(page) // 2 :]
            ):
                return {**known, **recent}
        listing = self.client.all_tasks(self._project_id, "id,updated_at")
        return {x["id"]: x["updated_at"] for x in listing}

    def keys(self, task_ids: Collection[int]) -> dict[int, str]:
        found = self.client.chosen_tasks(self._project_id, "id,data", task_ids)
        return {x["id"]: x["data"]["key"] for x in found if "key" in x["data"]}

    def recovered(self, task_ids: Collection[int]) -> dict[int, Task]:
        found = self.client.chosen_tasks(self._project_id, _WITH_RECORD, task_ids)
        return {x["id"]: task for x in found if (task := records.task_from(x))}

    def is_deleted(self, task_id: int) -> bool:
        response = self.client.request("GET", f"api/tasks/{task_id}")
        # A proxy that has lost its server may say 404 too, but not in JSON.
        return response.status_code == 404 and "json" in response.headers.get("content-type", "")

    def outcomes(
        self, tasks: Mapping[int, Task], reviews_of: Callable[[Task], Mapping[int, Boxes]]
    ) -> Iterator[TaskOutcome]:
        for remote in self.client.chosen_tasks(self._project_id, _WITH_ANNOTATIONS, tasks):
            yield _outcome(task := tasks[remote["id"]], reviews_of(task), remote)

    def write_back(
        self, task_id: int, stamp: str, task: Task, review: int, boxes: Boxes, is_partial: bool
    ) -> bool:
        found = self.client.chosen_tasks(self._project_id, _WITH_ANNOTATIONS, [task_id])
        if not (remote := next((x for x in found if x["updated_at"] == stamp), None)):
            return False
        extent = [to_extent(is_partial)] if is_partial or task.is_partial else []
        annotation = {"result": [*to_review(boxes, task.view, review), *extent]}
        if submitted := _submitted(remote):
            self.client.json("PATCH", f"api/annotations/{submitted[0]['id']}", json=annotation)
        else:
            self.client.json("POST", f"api/tasks/{task_id}/annotations", json=annotation)
        return True

    def send(
        self, prepared_tasks: Sequence[PreparedTask], ranks: Mapping[str, float], ranking: str
    ) -> list[int]:
        paths = [path for x in prepared_tasks for path in x.pictures.values()]
        served_root = self._workspace and self._workspace / SERVED
        urls = pictures.publish(self.client, self._project_id, paths, served_root)
        places = {key: place for place, key in enumerate(sorted(ranks, key=ranks.__getitem__), 1)}
        tasks = [
            {
                "data": pages.task_data(x, places[x.task.key], urls),
                "meta": records.meta_of(x.task),
                "predictions": [_prediction(x.task, ranks, ranking)],
            }
            for x in prepared_tasks
        ]
        options = {"return_task_ids": "true"}
        return list(self.client.imported(self._project_id, params=options, json=tasks)["task_ids"])

    def withdraw(self, task_id: int) -> bool:
        found = self.client.chosen_tasks(self._project_id, "id,annotations,drafts", [task_id])
        if any(task["annotations"] or task["drafts"] for task in found):
            return False
        response = self.client.request("DELETE", f"api/tasks/{task_id}")
        return response.is_success or response.status_code == 404  # a retry finds it gone

    def rerank(self, tasks: Mapping[int, Task], ranks: Mapping[str, float], ranking: str) -> None:
        # Old versions stay: deleting one makes Submit fail for whoever has it open.
        predictions = [_prediction(x, ranks, ranking) | {"task": id_} for id_, x in tasks.items()]
        for batch in batched(predictions, _PREDICTIONS_PER_REQUEST):
            path = f"api/projects/{self._project_id}/import/predictions"
            if (created := self.client.json("POST", path, json=batch)["created"]) != len(batch):
                raise HealLabelError(
                    f"Label Studio took only {created} of {len(batch)} pre-annotations, so the old "
                    "order stands. Put back any class or tag that was removed from the project."
                )

    def serve_by(self, ranking: str) -> None:
        with self.client.explained():
            self.client.sdk.projects.update(self._project_id, model_version=ranking)

    def served_by(self) -> str | None:
        project = self.client.json("GET", f"api/projects/{self._project_id}")
        return project["model_version"] or None


def _prediction(task: Task, ranks: Mapping[str, float], ranking: str) -> dict[str, Any]:
    results = to_results(task.boxes, task.view)
    if task.is_partial:
        results.append(to_extent(is_partial=True))
    return {"model_version": ranking, "score": ranks[task.key], "result": results}


def _submitted(remote: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The last to be changed first. A skip carries all the pre-filled boxes, but is none."""
    annotations = sorted(remote["annotations"], key=lambda x: (x["updated_at"], x["id"]))
    return [x for x in reversed(annotations) if not x["was_cancelled"]]


def _outcome(task: Task, reviews: Mapping[int, Boxes], remote: Mapping[str, Any]) -> TaskOutcome:
    submissions: list[Submission] = []
    for annotation in (submitted := _submitted(remote)):
        try:
            review = review_in(results := annotation["result"] or [])
            shown = reviews.get(review, Boxes()) if review else task.boxes
            boxes = from_results(results, shown, task.view, review)
            is_partial = is_partial_in(results)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if submissions:  # it would not have counted
                continue
            problem = f"Task {remote['id']} cannot be read: {error}. Correct it in Label Studio."
            return TaskOutcome(remote["id"], remote["updated_at"], problem=problem)
        source = f"Label Studio task {remote['id']}, annotation {annotation['id']}"
        submissions.append(
            Submission(boxes, source, review, annotation.get("lead_time"), is_partial)
        )
    skips = len(remote["annotations"]) - len(submitted)
    return TaskOutcome(remote["id"], remote["updated_at"], submissions, skips)
