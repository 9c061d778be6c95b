"""Embedding 1,000 synthetic photos, beside FiftyOne's `compute_embeddings` with the same network; and doing it again."""

from harness import job, options, scratch
from synthetic import LARGE, yolo_set


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--images", type=int, default=1000)
    arguments = parser.parse_args()
    source = yolo_set(arguments.data.resolve(), arguments.images, LARGE, distinct=True)
    with scratch() as folder:
        job("mdata_import", folder, "yolo", source)
        first, again = (job("mdata_embed", folder) for _ in range(2))
        peer = job("fiftyone_embeddings", source)
    print(f"mdata: {first.result} images in {first.work_s:.1f} s, and again in {again.work_s:.2f} s")
    print(f"FiftyOne: {peer.result} images in {peer.work_s:.1f} s, or {peer.work_s / first.work_s:.1f} times as long")


if __name__ == "__main__":
    main()
