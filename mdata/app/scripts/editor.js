// Makes FiftyOne's editor safe for outlines. Left alone, it adds a point to the selected outline wherever the mouse is
// pressed, so a try at dragging the outline cuts a notch in it, and a click on the next rock draws a spike.
const CANVAS = "lighter-singleton-canvas";
const IN_PROJECT = "[data-cy=mdata-buttons]";
const DRAWING_TOOL = ":is([data-cy=polyline-mode], [data-cy=detection-mode])";
const OUTLINE_FIELDS = ["ground_truth", "drafts"];
const DRAG_PX = 4; // a shorter move is a click

// A project's labels are boxes or outlines, so the brush is not offered. The tooltip would cover the shape being edited.
const style = document.createElement("style");
style.textContent = `
  body:has(${IN_PROJECT}) :is([data-cy=segmentation-mode], [data-cy=label-menu-add-mask]),
  body:has(${IN_PROJECT}):has(#${CANVAS}):has([data-cy=annotation-save-state]) [data-cy^=sample-canvas-tooltip] {
    display: none !important;
  }`;
document.head.append(style);

/** Plugins are not given the editor's objects, so they are looked up in the state of the React components at it. */
function findInEditor(canvas, isWanted) {
  const container = canvas.parentElement;
  const fiberKey = Object.keys(container).find((key) => key.startsWith("__reactFiber"));
  const fibers = [container[fiberKey]];
  for (const fiber of fibers) {
    for (let hook = fiber.memoizedState; hook; hook = hook.next) {
      const found = [hook.memoizedState].flat(2).find(isWanted);
      if (found) return found;
    }
    for (let child = fiber.child; child; child = child.sibling) fibers.push(child);
  }
  return null;
}

/** FiftyOne puts a new shape in the field that was last edited. What a person draws is a label, and no draft. */
function drawLabelsOnly(canvas) {
  const lastUsed = findInEditor(canvas, (value) => value?.recordField);
  for (const type of ["Polyline", "Detection"]) {
    if (lastUsed?.fieldFor(type) === "drafts") lastUsed.recordField(type, "ground_truth");
  }
}

const isOutline = (shape) => shape?.getOverlayType?.() === "PolylineOverlay" && OUTLINE_FIELDS.includes(shape.field);
const isOnBorder = (outline, point) => outline.findPointIdAt(point) || outline.findEdgeAt(point);
const chooseSelectTool = () => document.querySelector("[data-cy=select-action]")?.click();
const withinImage = (share) => Math.min(1, Math.max(0, share));

/** Moves all of an outline's points with the mouse, until its button is released. */
function drag(outline, press, worldPoint) {
  const starts = outline.getRelativePoints().map((point, index) => [outline.getPointIdAt(index), [...point]]);
  const [pressX, pressY] = outline.absolutePointToRelative(worldPoint(press));
  const listening = new AbortController();
  let hasMoved = false;

  function onMove(event) {
    hasMoved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > DRAG_PX;
    if (!hasMoved) return;
    event.stopPropagation();
    const [x, y] = outline.absolutePointToRelative(worldPoint(event));
    for (const [id, start] of starts) {
      outline.movePointById(id, [withinImage(start[0] + x - pressX), withinImage(start[1] + y - pressY)], false);
    }
  }

  function onRelease() {
    listening.abort();
    const [id, start] = starts[0];
    if (hasMoved) outline.emitPointMoved(id, start, outline.getPointById(id).position); // saves the whole outline
  }

  const options = { capture: true, signal: listening.signal };
  window.addEventListener("pointermove", onMove, options);
  window.addEventListener("pointerup", onRelease, options);
  window.addEventListener("pointercancel", onRelease, options);
}

// Selecting a shape turns its drawing tool on, and that stays on when the shape is deleted or let go.
let hasAskedToDraw = false;

function putDownUnwantedTool() {
  const isIdle = document.querySelector(`${DRAWING_TOOL}[data-cy-active=true]`)?.checkVisibility();
  if (isIdle && !hasAskedToDraw && document.querySelector(IN_PROJECT)) chooseSelectTool();
}

function onPress(event) {
  if (event.target.closest?.(DRAWING_TOOL)) hasAskedToDraw = true;
  const canvas = event.target;
  if (canvas.id !== CANVAS || event.button !== 0 || event.shiftKey || !document.querySelector(IN_PROJECT)) return;
  drawLabelsOnly(canvas);
  const scene = findInEditor(canvas, (value) => value?.getInteractionManager && !value.isDestroyed);
  if (!scene) return;
  const manager = scene.getInteractionManager();
  const worldPoint = (mouseEvent) => scene.screenToWorld(manager.getCanvasPoint(mouseEvent));
  const point = worldPoint(event);
  const tool = manager.getInteractiveHandler();
  const shapeHere = scene.getAllOverlays().filter(isOutline).findLast((shape) => shape.getContainmentLevel(point));

  if (!tool) {
    const pressed = manager.findHandlerAtPoint(manager.getCanvasPoint(event)); // which FiftyOne now selects
    if (!manager.isDrawModeActive()) hasAskedToDraw = false;
    if (isOutline(pressed) && !isOnBorder(pressed, point)) drag(pressed, event, worldPoint);
    return;
  }
  const selected = tool.overlay;
  if (!isOutline(selected)) return;
  if (tool.lastExtensionPointId || selected.getPointCount() < 3) {
    // It is being drawn. mdata takes three points or more for an outline, so it should look like one.
    if (selected.getPointCount() >= 2) {
      selected.polylineClosed = selected.polylineFilled = true;
      selected.setClosed(true);
    }
    return;
  }
  if (isOnBorder(selected, point)) return;

  event.stopPropagation();
  manager.handlePointerLeave(event); // or the shape that was last under the mouse stays highlighted
  if (selected.getContainmentLevel(point)) drag(selected, event, worldPoint);
  else if (shapeHere) scene.selectOverlay(shapeHere.id);
  else chooseSelectTool();
}

window.addEventListener("pointerdown", onPress, { capture: true });
window.addEventListener("pointermove", putDownUnwantedTool);
