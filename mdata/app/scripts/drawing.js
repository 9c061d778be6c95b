// Keeps a project's shapes readable: solid lines, which are bolder in the grid, and no caption on top of another.
const GRID_LINE_FACTOR = 2;
const BOX_FILL_FACTOR = 0.5; // of the opacity of an outline's fill
const SOLID_FROM_OPACITY = 0.4; // a project's default; the user can still fade shapes out
const CAPTION_FACTOR = 0.8;
const CAPTIONS_FIRST = ["suspects", "drafts", "ground_truth"]; // then predictions

localStorage.setItem("fiftyone-enterprise-tooltip-seen", "true"); // an advert that covers the grid on a first visit

/** Roughly where FiftyOne draws a shape's caption: [x0, y0, x1, y1] on the canvas. */
function captionBox({ bounding_box: box, points, label }, { canvasBBox, fontSize }) {
  const [width, height] = [fontSize * (0.62 * String(label).length + 1), fontSize * 1.8];
  const vertices = box ? [box] : (points ?? []).flat();
  const mean = (axis) => vertices.reduce((sum, vertex) => sum + vertex[axis], 0) / vertices.length;
  const [x, y] = [mean(0) * canvasBBox[2], mean(1) * canvasBBox[3]];
  const [x0, y0] = box ? [x, y - height] : [x - width / 2, y - height / 2];
  return [x0, y0, x0 + width, y0 + height];
}

const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

/** Zooming in makes room for more. The tooltip names any shape. */
function thinOutCaptions(overlays, state) {
  const rank = (overlay) => (CAPTIONS_FIRST.indexOf(overlay.field) + 1 || CAPTIONS_FIRST.length + 1);
  const shown = overlays.filter((overlay) => overlay.isShown(state));
  const taken = [];
  for (const overlay of shown.sort((a, b) => rank(a) - rank(b))) {
    const box = captionBox(overlay.label, state);
    if (overlay.label.outcome === "hit" || taken.some((other) => overlap(box, other))) {
      overlay.getLabelText = () => "";
    } else {
      delete overlay.getLabelText;
      taken.push(box);
    }
  }
}

/** FiftyOne draws lines and captions half transparent, and never fills a box. */
function drawSolid(context, state) {
  const { bounding_box: box, outcome } = this.label;
  context.save();
  if (box && state.config.thumbnail && outcome !== "hit") {
    const [left, top, width, height] = state.canvasBBox;
    context.globalAlpha = state.options.alpha * BOX_FILL_FACTOR;
    context.fillStyle = this.getColor(state);
    context.fillRect(left + box[0] * width, top + box[1] * height, box[2] * width, box[3] * height);
  }
  context.globalAlpha = Math.min(1, state.options.alpha / SOLID_FROM_OPACITY);
  Object.getPrototypeOf(this).draw.call(this, context, state);
  context.restore();
}

const looker = window.__fol__.ImageLooker.prototype;
const plainPostProcess = looker.postProcess;
looker.postProcess = function () {
  const state = plainPostProcess.call(this);
  if (!("augmented_from" in state.config.fieldSchema)) return state; // not a project of mdata
  const shapes = this.pluckedOverlays.filter((overlay) => overlay.drawLabelText);
  for (const shape of shapes) shape.draw = drawSolid;
  if (state.config.thumbnail) {
    state.strokeWidth *= GRID_LINE_FACTOR;
  } else {
    state.fontSize *= CAPTION_FACTOR;
    thinOutCaptions(shapes, state);
  }
  return state;
};
