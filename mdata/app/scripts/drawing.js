// Keeps a project's shapes readable: what needs a look is bold and filled, the rest is a thin line, and no caption lies
// under a shape or on another caption.
const GRID_LINE_FACTOR = 2;
const BACKGROUND_LINE_FACTOR = 0.6;
const FILL_FACTORS = { grid: 0.7, image: 0.35 }; // of the App's opacity
const SOLID_FROM_OPACITY = 0.4; // a project's default; the user can still fade shapes out
const CAPTION_FACTOR = 0.8;
const EXCLUDED_LOOK = "grayscale(1) opacity(0.35)";
const FALSE_ALARMS = ["background", "wrong class", "loose", "duplicate"];

const isFromRun = (shape) => shape.field === "suspects" || "outcome" in shape.label;
const needsLook = (shape) => shape.field === "suspects" || FALSE_ALARMS.includes(shape.label.outcome);
const partnerId = ({ label }) => label[Object.keys(label).find((key) => /^mdata_.*_id$/.test(key))];
const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

/** Roughly where FiftyOne draws a caption: [x0, y0, x1, y1] on the canvas. */
function captionBox({ bounding_box: box, points }, text, { canvasBBox, fontSize }) {
  const [width, height] = [fontSize * (0.62 * text.length + 1), fontSize * 1.8];
  const vertices = box ? [box] : (points ?? []).flat();
  const mean = (axis) => vertices.reduce((sum, vertex) => sum + vertex[axis], 0) / vertices.length;
  const [x, y] = [mean(0) * canvasBBox[2], mean(1) * canvasBBox[3]];
  const [x0, y0] = box ? [x, y - height] : [x - width / 2, y - height / 2];
  return [x0, y0, x0 + width, y0 + height];
}

/** A false alarm's caption says what is wrong with it. */
function caption(shape, shapes, state) {
  const { outcome } = shape.label;
  const text = Object.getPrototypeOf(shape).getLabelText.call(shape, state);
  if (!outcome || !text) return text;
  if (outcome === "hit") return "";
  const partner = outcome === "wrong class" && shapes.find((other) => other.label.id === partnerId(shape));
  return partner ? `${text}, labelled ${partner.label.label}` : `${text}: ${outcome}`;
}

/** Those that need a look come first, the surest first. Zooming in makes room for more; the tooltip names any shape. */
function chooseCaptions(shapes, state) {
  const rank = (shape) => (needsLook(shape) ? 2 + (shape.label.confidence ?? 0) : Number(!isFromRun(shape)));
  const taken = [];
  for (const shape of [...shapes].sort((a, b) => rank(b) - rank(a))) {
    const text = caption(shape, shapes, state);
    const box = captionBox(shape.label, text, state);
    const isShown = text && !taken.some((other) => overlap(box, other));
    if (isShown) taken.push(box);
    shape.getLabelText = () => (isShown ? text : "");
  }
}

/** FiftyOne draws lines half transparent, and never fills a box. */
function drawShape(shape, context, state, isBackground) {
  const { thumbnail } = state.config;
  const box = shape.label.bounding_box;
  const alpha = isBackground ? 0 : state.options.alpha * (thumbnail ? FILL_FACTORS.grid : FILL_FACTORS.image);
  if (box && thumbnail) {
    const [left, top, width, height] = state.canvasBBox;
    context.globalAlpha = alpha;
    context.fillStyle = shape.getColor(state);
    context.fillRect(left + box[0] * width, top + box[1] * height, box[2] * width, box[3] * height);
  }
  context.globalAlpha = Math.min(1, state.options.alpha / SOLID_FROM_OPACITY);
  Object.getPrototypeOf(shape).draw.call(shape, context, {
    ...state,
    strokeWidth: state.strokeWidth * (isBackground ? BACKGROUND_LINE_FACTOR : thumbnail ? GRID_LINE_FACTOR : 1),
    options: { ...state.options, alpha },
    config: { ...state.config, thumbnail: true }, // which has no caption
  });
}

/** The background is the hits and the labels that a prediction has found, or all labels beside suspects. */
function drawAll(shapes, context, state) {
  const showsSuspects = shapes.some((shape) => shape.field === "suspects");
  const foundIds = new Set(shapes.filter(isFromRun).map(partnerId));
  const isBackground = (shape) =>
    isFromRun(shape) ? !needsLook(shape) : foundIds.has(shape.label.id) || (showsSuspects && shape.field !== "drafts");
  context.save();
  for (const shape of shapes.filter(isBackground)) drawShape(shape, context, state, true);
  for (const shape of shapes.filter((shape) => !isBackground(shape))) drawShape(shape, context, state, false);
  if (!state.config.thumbnail) {
    chooseCaptions(shapes, state);
    for (const shape of shapes) shape.drawLabelText(context, state);
  }
  context.restore();
}

const looker = window.__fol__.ImageLooker.prototype;
const plainPostProcess = looker.postProcess;
looker.postProcess = function () {
  const state = plainPostProcess.call(this);
  if (!("augmented_from" in state.config.fieldSchema)) return state; // not a project of mdata
  if (state.config.thumbnail) this.canvas.style.filter = this.sample?.tags?.includes("exclude") ? EXCLUDED_LOOK : "";
  else state.fontSize *= CAPTION_FACTOR;

  // FiftyOne calls each visible shape's `draw`, the topmost last. That one draws them all.
  const isShape = (overlay) => overlay.drawLabelText;
  for (const shape of this.pluckedOverlays.filter(isShape)) {
    shape.draw = (context, drawState) => {
      if (shape !== this.currentOverlays.find(isShape)) return;
      drawAll(this.currentOverlays.filter(isShape).reverse(), context, drawState);
    };
  }
  return state;
};
