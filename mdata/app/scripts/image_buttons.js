// The buttons of an open image, which act on just the shapes that are on the screen, and what goes with its editor.
const { React, recoil, __fos__: state, __foo__: operators, __fop__: plugins, __foc__: components } = window;
const { useEffect, useRef, useState } = React;

const SAVE_PATIENCE_MS = 20_000;
const SAMPLE_QUERY = `query ($dataset: String!, $view: BSONArray!, $id: String!) {
  sample(dataset: $dataset, view: $view, filter: { id: $id }) { ... on ImageSample { sample } }
}`;

// While an open image has hidden labels, as from `useViewFilter`, FiftyOne would tag every image of the view.
let openImageId = null;

function withinOpenImage(address, options) {
  if (!openImageId || !/\/(tag|tagging)$/.test(address)) return options;
  const body = JSON.parse(options.body);
  if (body.modal) body.sample_ids ??= [openImageId];
  return { ...options, body: JSON.stringify(body) };
}

// FiftyOne shows no reason for a save that failed, and tries it again.
let onRefusal = () => {};
const plainFetch = window.fetch;
window.fetch = async (address, options) => {
  const response = await plainFetch(address, withinOpenImage(address, options));
  if (response.headers.has("x-mdata-refused")) onRefusal(...(await response.clone().json()));
  return response;
};

// The editor saves on a timer of 3 s, and loses what is unsaved when the image is closed. So the timer's job is also
// done whenever the user may be leaving.
let saveNow = () => {};
const plainSetInterval = window.setInterval;
window.setInterval = (job, ...timing) => {
  if (String(job).includes("annotation:persistenceRequested")) saveNow = job;
  return plainSetInterval(job, ...timing);
};
const isUnsaved = () => document.querySelector("[data-cy=annotation-save-state][data-settled=false]");
const saveIf = (mayBeLeaving) => mayBeLeaving && isUnsaved() && saveNow();
window.addEventListener("pointerdown", (event) => saveIf(event.target.tagName !== "CANVAS"), { capture: true });
window.addEventListener("keydown", (event) => saveIf(event.key === "Escape"), { capture: true });
document.documentElement.addEventListener("pointerleave", () => saveIf(true)); // on the way to the browser's buttons
window.addEventListener("beforeunload", (event) => {
  if (!isUnsaved()) return;
  saveNow();
  event.preventDefault(); // the browser asks whether to leave, which gives the save its time
});

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const labelsOf = (field) => field?.polylines ?? field?.detections ?? [];

function execute(operator, params) {
  return new Promise((resolve) => {
    const callback = (outcome) => resolve(outcome.result ?? {});
    operators.executeOperator(`@mdata/review/${operator}`, params, { callback, skipOutput: true });
  });
}

async function editsAreSaved() {
  for (let waitedMs = 0; isUnsaved() && waitedMs < SAVE_PATIENCE_MS; waitedMs += 100) {
    saveNow();
    await pause(100);
  }
  return !isUnsaved();
}

/** Returns a function that loads an image anew, and says whether it is still in the view. */
function useReloadImage() {
  const dataset = recoil.useRecoilValue(state.datasetName);
  const view = recoil.useRecoilValue(state.view);
  const refreshSample = state.useRefreshSample();
  return async (id) => {
    const request = { query: SAMPLE_QUERY, variables: { dataset, view, id } };
    const { data } = await window.__fou__.getFetchFunction()("POST", "/graphql", request);
    const sample = data?.sample?.sample;
    if (sample) refreshSample(typeof sample === "string" ? JSON.parse(sample) : sample);
    return sample;
  };
}

/** The server sends an image's whole labels, for the editor. Explore still shows only those that are in the view. */
function useViewFilter(sample, isEditing) {
  const setHidden = recoil.useSetRecoilState(state.hiddenLabels);
  const filteredOut = isEditing ? undefined : sample?._filtered_out;
  useEffect(() => {
    if (!filteredOut?.length) return undefined;
    const entries = filteredOut.map(({ field, id }) => [id, { field, labelId: id, sampleId: sample._id }]);
    const ours = Object.fromEntries(entries);
    setHidden((hidden) => ({ ...hidden, ...ours }));
    return () => setHidden((hidden) => Object.fromEntries(Object.entries(hidden).filter(([id]) => !ours[id])));
  }, [filteredOut]);
}

/** After a refused save: say why, and open the image again as it is stored. */
function useRefusals(sampleId) {
  const notify = state.useNotification();
  const reloadImage = useReloadImage();
  const closeImage = state.useClearModal();
  const openImage = state.useSetExpandedSample();
  const place = recoil.useRecoilValue(state.modalSelector);
  useEffect(() => {
    const say = (message) => notify({ msg: message, variant: "error", autoHideDuration: 15_000 });
    onRefusal = async (message) => {
      onRefusal = say;
      say(message);
      closeImage(); // first, or the editor would lay its outdated labels over the reloaded ones
      while (document.querySelector("[data-cy=modal]")) await pause(50);
      if (await reloadImage(sampleId)) openImage(place);
    };
    return () => {
      onRefusal = say;
    };
  });
}

function ImageButtons() {
  const sample = state.useModalSample()?.sample;
  const isEditing = state.useModalMode() === state.ANNOTATE;
  const passesSidebar = recoil.useRecoilValue(state.pathFilter(true));
  const selectedIds = recoil.useRecoilValue(state.selectedLabelIds);
  const showsShapes = recoil.useRecoilValue(state.showOverlays);
  const clearSelection = recoil.useSetRecoilState(state.selectedLabels);
  const notify = state.useNotification();
  const refreshGrid = state.useRefresh();
  const reloadImage = useReloadImage();
  const closeImage = state.useClearModal();
  const openImage = state.useSetExpandedSample();
  const [isBusy, setBusy] = useState(false);
  const row = useRef();

  useViewFilter(sample, isEditing);
  useRefusals(sample?._id);
  useEffect(() => {
    openImageId = sample?._id;
    return () => {
      openImageId = null;
    };
  }, [sample?._id]);
  useEffect(() => {
    row.current.parentElement.style.maxWidth = "none"; // FiftyOne leaves room for one button
  }, []);

  const visibleIds = (field) =>
    labelsOf(sample?.[field])
      .filter((label) => (isEditing || showsShapes) && passesSidebar(field, { ...label, id: label._id }))
      .map((label) => label._id);
  const undecidedIds = isEditing ? [] : [...visibleIds("suspects"), ...visibleIds("drafts")];
  const chosenIds = selectedIds.size ? undecidedIds.filter((id) => selectedIds.has(id)) : undecidedIds;

  async function decide(operator) {
    if (!(await execute(operator, { ids: chosenIds })).done) return;
    clearSelection([]);
    const isMoreToDecide = chosenIds.length < undecidedIds.length;
    if (!isMoreToDecide || !(await reloadImage(sample._id))) closeImage();
    refreshGrid();
  }

  async function finish() {
    if (visibleIds("drafts").length < labelsOf(sample.drafts).length) {
      return notify({ msg: "Some of this image's drafts are hidden. Show them all first.", variant: "warning" });
    }
    if (!(await editsAreSaved())) return notify({ msg: "Your edits are not saved yet.", variant: "error" });
    if (!row.current) return undefined; // a save was refused, or the user has left
    const { done, next_id: nextId } = await execute("finish", { ids: [sample._id] });
    if (!done) return undefined;
    await (nextId ? openImage({ id: nextId }) : closeImage());
    return refreshGrid();
  }

  function button(name, text, title, action) {
    async function onClick(event) {
      if (isBusy || event.detail > 1) return; // the second click of a double click
      setBusy(true);
      await action().finally(() => setBusy(false));
    }
    const style = { whiteSpace: "nowrap", userSelect: "none", opacity: isBusy ? 0.5 : 1 };
    const props = { key: name, "data-cy": `mdata-${name}`, text, title, onClick, style, tooltipPlacement: "top" };
    return React.createElement(components.PillButton, { ...props, highlight: true });
  }

  const buttons = [];
  if (chosenIds.length) {
    const which = `${chosenIds.length} ${selectedIds.size ? "selected" : "shown"}`;
    buttons.push(button("accept", `Accept ${which}`, "Apply these to the labels", () => decide("accept")));
    buttons.push(button("dismiss", `Dismiss ${which}`, "Remove these suggestions", () => decide("dismiss")));
  }
  if (sample && !sample._sample_id && (sample.drafts || !sample.ground_truth)) {
    buttons.push(button("done", "Done", "Confirm this image as complete, and go to the next", finish));
  }
  const props = { ref: row, "data-cy": "mdata-buttons", style: { display: "flex", gap: "0.5rem" } };
  return React.createElement("div", props, buttons);
}

const projectNames = new Set();

function ButtonsInProject() {
  const datasetName = recoil.useRecoilValue(state.datasetName);
  if (state.useModalSample()?.sample._filtered_out) projectNames.add(datasetName); // a saved image comes without it
  return projectNames.has(datasetName) ? React.createElement(ImageButtons) : null;
}

class PlaceButtons extends operators.Operator {
  get config() {
    return new operators.OperatorConfig({ name: "image_buttons", unlisted: true });
  }

  async resolvePlacement() {
    const view = { name: "ComponentView", options: { component: "MdataImageButtons" } };
    return new operators.types.Placement(operators.types.Places.SAMPLES_VIEWER_ACTIONS, view);
  }
}

const type = plugins.PluginComponentType.Component;
plugins.registerComponent({ name: "MdataImageButtons", label: "mdata", component: ButtonsInProject, type });
operators.registerOperator(PlaceButtons, "@mdata/review");
