"""Works out what the App shows of the runs: their errors, the suspects and the panel's figures."""

from collections.abc import Callable
from importlib.metadata import version

from mdata.app.review_views import opening_view, predictions_field
from mdata.core.collector import collector_paused
from mdata.core.files import file_key, write_atomically
from mdata.core.ids import stable_id
from mdata.history.log import History
from mdata.history.repository import Repository
from mdata.runs import list_runs, scored_run
from mdata.store.derived import derived_label_fields, write_truth_outcomes

_EVALUATED_RUNS = 6  # that the App gets, as each is scored again


def stored_run(repository: Repository, name: str | None) -> str | None:
    """The run to show at once: the named one or the latest, if its predictions are in the store."""
    runs = [scored_run(repository.root, name)] if name else list_runs(repository.root)
    with repository.store() as stored:
        fields = derived_label_fields(stored.record())
    return next((run.name for run in reversed(runs) if run.is_scored and predictions_field(run.name) in fields), None)


def prepare_runs(repository: Repository, name: str | None, is_stopped: Callable[[], bool]) -> str | None:
    """Does nothing if all is as the last call left it. Returns the run to show."""
    if not list_runs(repository.root):
        return None
    memo = repository.work / "cache" / "app-prepared.txt"
    inputs = _inputs_key(repository, name)
    earlier_key, _, shown = (memo.read_text(encoding="utf-8") if memo.exists() else "").partition(" ")
    if earlier_key != stable_id(inputs, _outputs_key(repository)):
        shown = _store_runs(repository, name, is_stopped)
        if not is_stopped():
            write_atomically(memo, f"{stable_id(inputs, _outputs_key(repository))} {shown}".encode())
    return shown or None


@collector_paused()
def _store_runs(repository: Repository, name: str | None, is_stopped: Callable[[], bool]) -> str:
    from mdata.app.evaluations import register_evaluation
    from mdata.experiments.evaluating import saved_scorer, shown_runs
    from mdata.experiments.outcomes import store_outcomes
    from mdata.review.deciding import refresh_suspects

    dataset = repository.read()
    runs = shown_runs(repository.root, name, dataset)[:_EVALUATED_RUNS]
    object_results = {}
    for run in reversed(runs):  # the one to show is stored last, as a crowded image keeps the latest
        if is_stopped():
            return ""
        object_results[run.name] = store_outcomes(repository, run, dataset, saved_scorer(repository.root, run, dataset))
    if not runs:
        return ""

    refresh_suspects(repository, runs[0], dataset, object_results[runs[0].name].scorer)
    with repository.store() as stored:
        write_truth_outcomes(stored, [object_results[run.name].truth() for run in runs])
        views = {run.name: opening_view(stored, run.name) for run in runs}
    for run in runs:
        if not is_stopped():
            register_evaluation(repository.dataset_name, object_results[run.name], views[run.name])
    return runs[0].name


def _inputs_key(repository: Repository, name: str | None) -> str:
    with repository.store() as stored:
        snapshot_id = History(repository.root).latest
        # Labels that are edited and then restored give the same snapshot, but have lost the outcomes of their score.
        latest_edit = stored.samples.find_one({}, {"last_modified_at": True}, sort=[("last_modified_at", -1)])
    run_files = [file for run in list_runs(repository.root) for file in run.folder(repository.root).glob("*.json")]
    return stable_id(version("mdata"), name, snapshot_id, str(latest_edit), sorted(map(file_key, run_files)))


def _outputs_key(repository: Repository) -> str:
    """Changes when another command, or the user, replaces or removes what was prepared."""
    with repository.store() as stored:
        record = stored.record()
    return stable_id(sorted(derived_label_fields(record).items()), sorted(record.get("evaluations") or ()))
