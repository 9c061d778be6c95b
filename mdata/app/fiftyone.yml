name: "@mdata/review"
description: Accept or dismiss suspect labels and drafts, finish drafted images, and exclude images
version: 2.0.0
js_bundle: index.js
operators:
  - accept
  - dismiss
  - finish
  - exclude
  - include
  - image_buttons
