name: "@mdata/review"
description: Accept or dismiss suspect labels and drafts
version: 1.0.0
operators:
  - accept
  - dismiss
