import gzip
import io

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import pictures
from PIL import Image

from whitelight.datamodules import sources

COLOR, Y = pictures(6, (3, 6, 7)).numpy(), [2, 0, 1, 2, 0, 1]
GREY = pictures(6, (1, 5, 5)).numpy()
NAMES = ["zebra", "ant", "bee"]  # not in sorted order
PILLOW = [Image.fromarray(image.transpose(1, 2, 0)) for image in COLOR]


def check(source, images, classes, labels, split="train"):
    data = source.load()
    np.testing.assert_array_equal(data.splits[split].images.numpy(), images, strict=True)
    assert (data.classes, data.splits[split].labels.tolist()) == (list(classes), list(labels))


def hugging_face(images=PILLOW, labels=Y, names=NAMES):
    features = datasets.Features(img=datasets.Image(), label=datasets.ClassLabel(names=names))
    return datasets.Dataset.from_dict({"img": images, "label": labels}, features)


def kaggle(images=GREY, labels=Y):
    frame = pd.DataFrame(images.reshape(len(images), -1)).add_prefix("pixel")
    return frame if labels is None else pd.concat([pd.Series(labels, name="label"), frame], axis=1)


def save_images(folder, images=PILLOW):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        image.save(folder / f"{number:03}.png")


@pytest.mark.parametrize(
    "pattern", ["data/{}-0000{}-of-00002-{}.parquet", "plain_text/{}/000{}.parquet"]
)
def test_a_hugging_face_folder(pattern, tmp_path):
    for split, shard, rows in [
        ("train", 0, hugging_face().select(range(4))),
        ("train", 1, hugging_face().select([4, 5])),
        ("validation", 0, hugging_face().select([1])),
        ("test", 0, hugging_face(PILLOW[:2], [-1, -1])),
    ]:
        (path := tmp_path / pattern.format(split, shard, "f3a9")).parent.mkdir(
            parents=True, exist_ok=True
        )
        rows.to_parquet(path)
    source = sources.Table(tmp_path)
    check(source, COLOR, NAMES, Y)
    check(source, COLOR[1:2], NAMES, [0], "val")
    check(source, COLOR[:2], NAMES, [-1, -1], "test")


@pytest.mark.parametrize("kind", [sources.Table, sources.Datasets])
def test_hugging_face_objects_keep_their_names_and_order(kind):
    check(kind(hugging_face().select([3, 1, 2])), COLOR[[3, 1, 2]], NAMES, [2, 0, 1])
    check(kind(hugging_face([Image.fromarray(x[0]) for x in GREY])), GREY, NAMES, Y)
    with pytest.raises(ValueError, match=r"different.*class"):
        kind(hugging_face(), hugging_face(names=sorted(NAMES))).load()


def test_a_dataset_dict():
    splits = {"train": hugging_face(), "unlabeled": hugging_face(PILLOW[:1], [-1])}
    check(sources.Table(datasets.DatasetDict(splits)), COLOR[[*range(6), 0]], NAMES, [*Y, -1])
    with pytest.raises(ValueError, match="Give those to read"):
        sources.Table(splits | {"extra": hugging_face()}).load()
    with pytest.raises(ValueError, match=r"sources\.Table reads"):
        sources.Datasets(datasets.DatasetDict(splits))


def encoded(image):
    image.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (PILLOW, {}),
        (list(map(encoded, PILLOW)), {}),
        ([{"bytes": encoded(image), "path": None} for image in PILLOW], {}),
        (list(COLOR), {}),
        (COLOR.transpose(0, 2, 3, 1).tolist(), {}),
        (COLOR.transpose(0, 2, 3, 1).reshape(6, -1).tolist(), {"shape": (6, 7, 3)}),
    ],
)
def test_a_frame_keeps_its_categories(cells, options):
    frame = pd.DataFrame({"picture": cells, "animal": pd.Categorical.from_codes(Y, NAMES)})
    check(sources.Table(frame[::-1], **options), COLOR[::-1], NAMES, Y[::-1])


def test_soft_labels_and_none():
    soft = np.eye(3)[Y] / 2 + 1 / 8
    table = pa.table({"image": GREY.tolist(), "label": soft.tolist()})
    check(sources.Table(table), GREY, "012", soft.tolist())
    check(sources.Table(table, label=False), GREY, [], [-1] * 6)


def test_kaggles_pixels_and_their_second_load(tmp_path, monkeypatch):
    kaggle().to_csv(tmp_path / "train.csv", index=False)
    kaggle(GREY[:2], None).to_csv(tmp_path / "test.csv", index_label="id")
    (tmp_path / "sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    check(sources.Table(tmp_path), GREY[:2], "012", [-1, -1], "test")
    with monkeypatch.context() as patch:
        patch.delattr("pyarrow.csv.read_csv")
        check(sources.Table(tmp_path), GREY, "012", Y)
    kaggle(GREY[::-1]).to_csv(tmp_path / "train.csv", index=False)
    check(sources.Table(tmp_path), GREY[::-1], "012", Y)


CLEAN = kaggle().to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        *((CLEAN.replace(",", delimiter), {}) for delimiter in (";", "\t", ", ")),
        (CLEAN.replace("\n", ",,\n") + "," * 27 + "\n\n", {}),
        (kaggle().to_csv(quoting=1), {}),
        (kaggle().astype({"label": float}).iloc[:, np.r_[1:26, 0]].to_csv(index=False), {}),
        (CLEAN.replace("label", "Digit"), {}),
        (kaggle().sort_index(axis=1).to_csv(), {}),
        (kaggle().astype(float).to_csv(float_format="%.2E"), {}),
        (CLEAN.partition("\n")[2], {"label": 0}),
    ],
)
def test_a_csv_as_people_save_it(text, options, tmp_path):
    (tmp_path / "digits.csv").write_bytes(text.encode())
    (tmp_path / "digits.csv.gz").write_bytes(gzip.compress(text.encode()))
    for name in ("digits.csv", "digits.csv.gz"):
        check(sources.Table(tmp_path / name, **options), GREY, "012", Y)


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        (["10", "9", "", "-1", "9", "NA"], ["9", "10"], [1, 0, -1, -1, 0, -1]),
        (["1", "", "1", "1", "1", "1"], ["1"], [0, -1, 0, 0, 0, 0]),
        (["NA", "EU", "", "7", "EU", "EU"], ["7", "EU", "NA"], [2, 1, -1, 0, 1, 1]),
    ],
)
def test_a_csvs_labels(labels, classes, expected, tmp_path):
    kaggle(labels=labels).to_csv(tmp_path / "a.csv", index=False)
    check(sources.Table(tmp_path / "a.csv"), GREY, classes, expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (b"Digits\n" + CLEAN.encode(), "first line must name"),
        (b"Digits" + b"," * 25 + b"\n" + CLEAN.encode(), "first line must name"),
        (CLEAN.partition("\n")[2].encode(), "label=0"),
        (CLEAN[:-30].encode(), "Expected 26 columns"),
        (CLEAN.partition("\n")[0].encode() + b"\n", "train split is empty"),
        (kaggle().drop(columns="pixel3").to_csv().encode(), "24 values.*shape="),
        (kaggle().assign(pixel3=[1, 2, None, 4, 5, 6]).to_csv().encode(), "Row 3 .*'pixel3'"),
        (kaggle().assign(pixel3="0,5").to_csv(sep=";").encode(), "'pixel3' .*0,5"),
        (kaggle().assign(pixel3=999).to_csv().encode(), "pixel_range"),
        (kaggle().rename(columns={"label": "a"}).assign(b=1).to_csv().encode(), "label="),
        (kaggle(labels=[1, 2, 1, 2, "#REF!", 1]).to_csv().encode(), "but one is '#REF!'"),
        (kaggle(labels=["cat", "dog", "Cat"] * 2).to_csv().encode(), "'cat' is also spelt 'Cat'"),
        (b"left,right\n1,2\n", "image="),
        (b"file,label\nabsent.png,1\n", "'absent.png', which is not in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_csv_names_its_cause(content, cause, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        sources.Table(tmp_path / "a.csv").load()


@pytest.mark.parametrize(
    ("header", "name"),
    [("id,breed", "{:03}"), ("File Name,Label", "{:03}.png"), ("path,y", r"train\{:03}.png")],
)
def test_file_names_beside_flat_folders(header, name, tmp_path):
    save_images(tmp_path / "train"), save_images(tmp_path / "test", PILLOW[::-1])
    lines = [f"{name.format(row)},{'abc'[Y[row]]}" for row in (3, 1, 2)]
    (tmp_path / "labels.csv").write_text("\n".join([header, *lines]))
    check(sources.Table(tmp_path), COLOR[[3, 1, 2]], "abc", [2, 0, 1])
    PILLOW[0].save(tmp_path / "train/003.png")
    check(sources.Table(tmp_path / "labels.csv"), COLOR[[0, 1, 2]], "abc", [2, 0, 1])


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    save_images(tmp_path / "large"), save_images(tmp_path / "small", PILLOW[::-1])
    (tmp_path / "labels.csv").write_text("id,label\n000,a\n")
    with pytest.raises(ValueError, match=r"could be .*images="):
        sources.Table(tmp_path).load()
    check(sources.Table(tmp_path, images=tmp_path / "small"), COLOR[-1:], "a", [0])


def test_unclear_files_need_splits(tmp_path):
    for config, images in (("full", GREY), ("cropped", GREY[::-1])):
        (tmp_path / config).mkdir()
        kaggle(images).to_parquet(tmp_path / config / "train-0.parquet")
    with pytest.raises(ValueError, match="splits="):
        sources.Table(tmp_path).load()
    check(sources.Table(tmp_path, splits={"train": "full/*.parquet"}), GREY, "012", Y)
