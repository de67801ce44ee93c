import pytest
from sklearn.neighbors import NearestCentroid

from bayes_transfer import datasets
from bayes_transfer.datasets import images


def test_office_caltech_has_its_published_counts(shared_data):
    table = datasets.office_caltech_table(shared_data)
    sizes = {"amazon": 958, "caltech": 1123, "dslr": 157, "webcam": 295}
    assert table["collection"].value_counts().to_dict() == sizes
    split = datasets.fetch_office_caltech(sources=["dslr"], data_home=shared_data)
    assert split.y[split.X["collection"] == "webcam"].nunique() == 10
    assert split.X.drop(columns="collection").sum(axis=1).to_numpy() == pytest.approx(1)


def test_shrunken_mnist_lines_up_with_usps(shared_data):
    split = datasets.fetch_usps_mnist(n_target=0, data_home=shared_data)
    assert (split.X.shape, split.X_test.shape) == ((10_000, 257), (9_298, 257))
    model = NearestCentroid().fit(split.X.drop(columns="collection"), split.y)
    assert model.score(split.X_test.drop(columns="collection"), split.y_test) > 4 * 0.1


def test_each_digit_is_seen_through_one_view_unless_it_is_paired(shared_data):
    split = datasets.fetch_multiple_features(
        "zernike", sources=["fourier"], paired=True, data_home=shared_data
    )
    widths = split.X.drop(columns="view").count(axis=1).groupby(split.X["view"]).unique()
    assert widths.map(list).to_dict() == {"fourier": [76], "paired": [123], "zernike": [47]}
    assert split.y.isna().equals(split.X["view"] == "paired")
    assert sorted([*split.X.index, *split.X_test.index]) == list(range(2000))
    assert (split.y_test == split.y_test.index // 200).all()


def test_an_unknown_view_is_named():
    with pytest.raises(ValueError, match="no view 'pix'"):
        datasets.fetch_multiple_features("pix")


@pytest.mark.parametrize(
    ("loader", "download"),
    [
        (datasets.fetch_office_caltech, images.OFFICE_CALTECH),
        (datasets.fetch_usps_mnist, images.USPS_TRAIN),
        (datasets.fetch_multiple_features, images.MULTIPLE_FEATURES["pixels"]),
    ],
)
def test_a_damaged_file_is_named(loader, download, tmp_path):
    path = tmp_path / download.name
    path.parent.mkdir()
    path.write_text("<html>Not found</html>")
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        loader(data_home=tmp_path)
