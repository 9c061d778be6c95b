// What the browser remembers for FiftyOne's page.
const BUTTON_ORDER = "grid-actions-row";
const FIRST_BUTTONS = ["accept", "dismiss", "finish", "exclude", "include"].map((name) => `@mdata/review/${name}`);

localStorage.setItem("fiftyone-enterprise-tooltip-seen", "true"); // an advert that covers the grid

// On a laptop's screen, the last buttons above the grid go into a menu. The user can still drag them about.
if (!localStorage.getItem(BUTTON_ORDER)) {
  const places = [...FIRST_BUTTONS, "selected"].map((id, place) => [id, place]);
  localStorage.setItem(BUTTON_ORDER, JSON.stringify(Object.fromEntries(places)));
}
