import zipfile

import pytest

from bayes_transfer import datasets


def test_new_species_keep_one_leaf_each():
    split = datasets.load_leaves(random_state=0)
    new = split.X["domain"] == split.target
    assert split.y[new].value_counts().tolist() == [1] * 8
    assert set(split.y_test) == set(split.y[new])
    assert set(split.y_test).isdisjoint(split.y[~new])
    assert sorted([*split.X.index, *split.X_test.index]) == list(range(1907))
    assert split.X.drop(columns="domain").select_dtypes("number").shape[1] == 49


def test_zero_shot_leaves_have_distinct_attributes_and_no_examples():
    split = datasets.load_leaves(n_examples=0, attributes=True, random_state=0)
    table = split.options["attributes"]
    assert len(table.drop_duplicates()) == 28
    assert set(table.index) - set(split.y) == set(split.y_test)
    assert set(table.columns).isdisjoint(split.X.columns)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"new": ["peech"]}, "'peach'"), ({"new": 32}, "1 to 31"), ({"n_examples": 99}, "hold out")],
)
def test_an_impossible_split_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        datasets.load_leaves(**options)


def test_animals_read_alike_unpacked_and_from_the_archive(shared_data, tmp_path):
    table = datasets.animal_attributes(data_home=shared_data)
    assert table.shape == (50, 85)
    assert table.loc["zebra", "stripes"] == 1
    assert datasets.animal_attributes(True, shared_data).isna().sum(axis=None) == 4
    split = datasets.fetch_animals(data_home=shared_data)
    assert split.X["domain"].value_counts().to_dict() == {"seen": 40, "unseen": 5}

    (tmp_path / "animals_with_attributes").mkdir()
    with zipfile.ZipFile(tmp_path / datasets.few_shot.ANIMALS.name, "w") as archive:
        for path in (shared_data / "animals_with_attributes").iterdir():
            archive.write(path, f"Animals_with_Attributes2/{path.name}")
    assert datasets.animal_attributes(data_home=tmp_path).equals(table)


def test_the_zoo_names_its_kinds(shared_data):
    kinds = datasets.zoo_table(shared_data)["kind"]
    assert kinds[["wasp", "toad", "tortoise"]].tolist() == ["insect", "amphibian", "reptile"]
    assert len(datasets.fetch_zoo(data_home=shared_data).X_test) == 5 + 4 + 8 - 3
