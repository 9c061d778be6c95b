"""Changes to FiftyOne's App server, so that a command may change or remove the saved view that is open."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from fiftyone import DatasetView
from fiftyone.server import query
from fiftyone.server.events import get_state, initialize


@cache
def guard_views() -> None:
    initialize.handle_app_initializer = _with_view_reloaded(initialize.handle_app_initializer)
    query.serialize_dataset = _allowing_missing_view(query.serialize_dataset)


def _with_view_reloaded(on_page_load: Callable[..., Any]) -> Callable[..., Any]:
    """The server gives each new page the view that was last open, as it was then."""

    def reload_view_first(*arguments: Any) -> Any:
        state = get_state()
        if (view := state.view) is not None:
            try:
                state.dataset.reload()
                if view.name:
                    state.view = state.dataset.load_saved_view(view.name)
                else:
                    state.view = DatasetView._build(state.dataset, view._serialize())
            except ValueError:  # the view is gone, or a field that it names
                state.view = state.sample_id = None
        return on_page_load(*arguments)

    return reload_view_first


def _allowing_missing_view(serialize_dataset: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    async def serialize(*arguments: Any, **options: Any) -> Any:
        dataset = await serialize_dataset(*arguments, **options)
        if dataset and dataset.saved_view_slug and dataset.view_name is None:
            # FiftyOne's search for the view's stages fails on a miss, unless there is nothing to search.
            dataset.saved_views, dataset.saved_view_slug = [], None
        return dataset

    return serialize
