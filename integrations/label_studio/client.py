"""The SDK's client, with its failures put into words."""

import json
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import batched, count
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from heal_label.errors import HealLabelError
from heal_label.integrations.label_studio.retries import RetryingClient

_TIMEOUT = httpx.Timeout(120, connect=5)
_IMPORT_TIMEOUT_S, _IMPORT_POLL_S = 600, 0.5
_TASKS_PER_PAGE = 1000
_IDS_PER_REQUEST = 200  # they travel in the URL

type _Page = tuple[int, list[dict[str, Any]]]
"""How many tasks there are in all, and some of them."""


class Client:
    def __init__(self, url: str, token: str, use_proxies: bool = True) -> None:
        self.url = url.strip().rstrip("/")
        if not self.url.startswith(("http://", "https://")):
            raise HealLabelError(f"LABEL_STUDIO_URL must start with http:// or https://: {url!r}")
        if not (token.strip().isascii() and token.strip().isprintable()):
            raise self._refused_token()
        with self.explained():
            # The SDK would repeat imports too, which doubles the tasks.
            self.sdk = LabelStudio(
                base_url=self.url,
                api_key=token.strip(),
                max_retries=0,
                httpx_client=RetryingClient(
                    timeout=_TIMEOUT, follow_redirects=True, trust_env=use_proxies
                ),
            )

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Around every use of `sdk`."""
        try:
            yield
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise HealLabelError(
                f"Label Studio at {self.url} does not answer ({error}). Start it, or correct "
                "LABEL_STUDIO_URL, then run this again."
            ) from error
        except (ApiError, json.JSONDecodeError) as error:
            status, body = getattr(error, "status_code", None), getattr(error, "body", None)
            if status in (401, 403):
                raise self._refused_token() from error
            if status == httpx.codes.TOO_MANY_REQUESTS:
                raise HealLabelError(
                    f"Label Studio at {self.url} takes no more requests for now (HTTP status "
                    f"{status}). Run this again later."
                ) from error
            if status and status >= 500:
                raise HealLabelError(
                    f"Label Studio at {self.url} failed, or took too long (HTTP status {status}). "
                    "Run this again, and if it still fails, see the server's log."
                ) from error
            if not isinstance(body, dict):
                raise HealLabelError(
                    f"{self.url} does not answer like Label Studio (HTTP status {status}). Check "
                    "LABEL_STUDIO_URL and the server's log, then run this again."
                ) from error
            detail = str(body.get("validation_errors") or body.get("detail") or body)[:300]
            raise HealLabelError(
                f"Label Studio at {self.url} refused a request (HTTP status {status}): {detail}"
            ) from error

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Through the SDK's own authentication, for what its methods cannot do."""
        with self.explained():
            transport = self.sdk._client_wrapper.httpx_client  # noqa: SLF001
            return transport.request(path.lstrip("/"), method=method, **options)

    def json(self, method: str, path: str, **options: Any) -> Any:
        return self.body_of(self.request(method, path, **options))

    def body_of(self, response: httpx.Response) -> Any:
        with self.explained():
            if response.is_error:
                is_json = "json" in response.headers.get("content-type", "")
                raise ApiError(status_code=response.status_code, body=is_json and response.json())
            return response.json()

    def project_described(self, title: str, description: str, **settings: Any) -> int:
        """The id of the project with this title and description, which is made if there is none."""
        with self.explained():
            found: list[Any] = list(self.sdk.projects.list(title=title))
            found = [project for project in found if project.description == description]
            found = found or [
                self.sdk.projects.create(title=title, description=description, **settings)
            ]
        return int(found[0].id)

    def chosen_tasks(
        self, project_id: int, fields: str, ids: Collection[int]
    ) -> Iterator[dict[str, Any]]:
        """Some fields of these tasks, which may include their data and annotations."""
        for batch in batched(sorted(ids), _IDS_PER_REQUEST):
            chosen = json.dumps({"selectedItems": {"all": False, "included": batch}})
            query = {"project": project_id, "include": fields, "fields": "all", "query": chosen}
            for _, page in self._pages(query, _TASKS_PER_PAGE):
                yield from page

    def all_tasks(self, project_id: int, fields: str) -> Iterator[dict[str, Any]]:
        for _, page in self._pages({"project": project_id, "include": fields}, _TASKS_PER_PAGE):
            yield from page

    def newest_tasks(self, project_id: int, page_size: int) -> Iterator[_Page]:
        """Their ids and times, the last to be changed first."""
        order = json.dumps({"ordering": ["-tasks:updated_at"]})
        query = {"project": project_id, "include": "id,updated_at", "query": order}
        return self._pages(query, page_size)

    def imported(self, project_id: int, **options: Any) -> dict[str, Any]:
        """Send tasks or files. Enterprise and Cloud take them in the background, so this waits."""
        reply = self.json("POST", f"api/projects/{project_id}/import", **options)
        if "import" not in reply:
            return dict(reply)
        path = f"api/projects/{project_id}/imports/{reply['import']}/"
        deadline = time.monotonic() + _IMPORT_TIMEOUT_S
        while (job := self.json("GET", path))["status"] != "completed":
            if job["status"] == "failed":
                raise HealLabelError(
                    f"Label Studio at {self.url} could not import the tasks: "
                    f"{str(job.get('error') or 'it gives no reason')[:300]}"
                )
            if time.monotonic() > deadline:
                raise HealLabelError(
                    f"Label Studio at {self.url} is still importing the tasks. Once they show "
                    "there, run this again."
                )
            time.sleep(_IMPORT_POLL_S)
        return dict(job)

    def _pages(self, query: Mapping[str, object], size: int) -> Iterator[_Page]:
        """It counts the rows that come, since a server may give fewer a page than it is asked."""
        received = 0
        for page in count(1):
            parameters = {**query, "page": page, "page_size": size}
            response = self.request("GET", "api/tasks", params=parameters)
            if page > 1 and response.status_code == 404:  # tasks were deleted meanwhile
                return
            listing = self.body_of(response)
            yield listing["total"], listing["tasks"]
            received += len(listing["tasks"])
            if received >= listing["total"] or not listing["tasks"]:
                return

    def _refused_token(self) -> HealLabelError:
        return HealLabelError(
            f"Label Studio at {self.url} does not accept the token. Copy a current one from "
            "Account & Settings there into LABEL_STUDIO_API_KEY."
        )
