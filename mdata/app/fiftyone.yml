name: "@mdata/review"
description: Accept or dismiss suspect labels and drafts, and finish drafted images
version: 2.0.0
js_bundle: index.js
operators:
  - accept
  - dismiss
  - finish
  - image_buttons
