"""The SDK's client, with its failures put into words."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import batched
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from heal_label.errors import HealLabelError
from heal_label.integrations.label_studio.retries import PatientClient

_TIMEOUT = httpx.Timeout(120, connect=5)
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
                httpx_client=PatientClient(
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
            transport = self.sdk._client_wrapper.httpx_client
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
        query = {"project": project_id, "include": fields, "page_size": _TASKS_PER_PAGE}
        for batch in batched(sorted(ids), _IDS_PER_REQUEST):
            chosen = {"selectedItems": {"all": False, "included": batch}}
            options = {"fields": "all", "query": json.dumps(chosen)}
            yield from self.json("GET", "api/tasks", params=query | options)["tasks"]

    def all_tasks(self, project_id: int, fields: str) -> Iterator[dict[str, Any]]:
        for _, page in self._pages({"project": project_id, "include": fields}, _TASKS_PER_PAGE):
            yield from page

    def newest_tasks(self, project_id: int, page_size: int) -> Iterator[_Page]:
        """Their ids and times, the last to be changed first."""
        order = json.dumps({"ordering": ["-tasks:updated_at"]})
        query = {"project": project_id, "include": "id,updated_at", "query": order}
        return self._pages(query, page_size)

    def _pages(self, query: Mapping[str, object], size: int) -> Iterator[_Page]:
        page, total = 0, 1
        while page * size < total:  # a page past the end is an error
            page += 1
            listing = self.json(
                "GET", "api/tasks", params={**query, "page": page, "page_size": size}
            )
            yield (total := listing["total"]), listing["tasks"]

    def _refused_token(self) -> HealLabelError:
        return HealLabelError(
            f"Label Studio at {self.url} does not accept the token. Copy a current one from "
            "Account & Settings there into LABEL_STUDIO_API_KEY."
        )
