"""Leaves and animals, split so that the target holds classes with few examples or none."""

import zipfile
from collections.abc import Collection, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_transfer.datasets.downloads import Download, Folder, fetch, get_data_home, parsed
from bayes_transfer.datasets.packaged import r_table
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.datasets.splitting import Seed, closest, split_domains
from bayes_transfer.datasets.tables import R_TERMS

ANIMALS = Download(
    "animals_with_attributes/AwA2-base.zip", "https://cvml.ista.ac.at/AwA2/AwA2-base.zip", None, 50
)
ZOO = Download(
    "zoo/zoo.data",
    "https://archive.ics.uci.edu/ml/machine-learning-databases/zoo/zoo.data",
    None,
    rows=101,
)
_EDGES = ["denate_edge", "lobed_edge", "smooth_edge", "toothed_edge", "undulate_edge"]
_LEAF_ATTRIBUTES = ["apex", "base", "shape", *_EDGES]
_ZOO_TRAITS = (
    *("hair", "feathers", "eggs", "milk", "airborne", "aquatic", "predator", "toothed"),
    *("backbone", "breathes", "venomous", "fins", "legs", "tail", "domestic", "catsize"),
)
_ZOO_KINDS = ("mammal", "bird", "reptile", "fish", "amphibian", "insect", "invertebrate")


def split_classes(
    frame: pd.DataFrame,
    outcome: Hashable,
    *,
    new: int | Collection[Hashable],
    n_examples: int = 1,
    random_state: Seed = None,
    description: str = "Your own data.",
) -> TransferSplit:
    """Make some classes the target, keep `n_examples` rows of each, and hold out their others.

    `new` names those classes, or says how many to draw. The column "domain" is added: "new" for
    their rows and "known" for the rest.
    """
    rng = np.random.default_rng(random_state)
    if "domain" in frame or outcome not in frame:
        raise ValueError(f"The frame needs the column {outcome!r}, and none named 'domain'.")
    y = frame[outcome]
    classes = pd.Index(y.dropna().unique().tolist())
    if not isinstance(new, Collection):
        if not 0 < new < len(classes):
            raise ValueError(f"new must be from 1 to {len(classes) - 1} classes, not {new}.")
        new = list(classes[rng.permutation(len(classes))[:new]])
    for name in new:
        if name not in classes:
            raise ValueError(f"No row is of class {name!r}. The closest: {closest(name, classes)}.")
    is_new = y.isin(new).to_numpy()
    order = rng.permutation(np.flatnonzero(is_new))
    rank = y.iloc[order].groupby(y.to_numpy()[order]).cumcount().to_numpy()
    held_out = np.isin(np.arange(len(y)), order[rank >= n_examples])
    if n_examples < 0 or not held_out.any():
        raise ValueError(f"n_examples={n_examples} must be 0 or more, and leave rows to hold out.")
    X = frame.drop(columns=outcome).assign(domain=np.where(is_new, "new", "known"))
    options = {} if n_examples else {"new_domains": "allow"}
    return TransferSplit(
        X[~held_out], y[~held_out], X[held_out], y[held_out], "domain", "new", description, options
    )


def leaves_table() -> pd.DataFrame:
    """All 1,907 leaves: the species, and the 49 measurements that vary."""
    return r_table("modeldata", "leaf_id_flavia").drop(
        columns=[*_LEAF_ATTRIBUTES, "outlying_contour"]
    )


def leaf_attributes() -> pd.DataFrame:
    """Species × binary attributes. Of species with equal attributes, only the first is kept."""
    leaves = r_table("modeldata", "leaf_id_flavia")
    species = leaves.groupby(leaves["species"].astype("str"))[_LEAF_ATTRIBUTES].first()
    forms = species.drop(columns=_EDGES).astype("str").replace("none", None)
    table = pd.get_dummies(forms, prefix_sep="=").join(species[_EDGES] == "yes")
    return table.astype(int).drop_duplicates()


def load_leaves(
    new: int | Collection[str] = 8,
    n_examples: int = 1,
    *,
    attributes: bool = False,
    random_state: Seed = None,
) -> TransferSplit:
    """Shape, texture and colour of leaves of 32 species, of which `new` have `n_examples` each.

    `attributes=True` keeps the 28 species of `leaf_attributes`, and gives that table as an option.
    With `n_examples=0` the task is zero-shot.
    """
    leaves = leaves_table().astype({"species": "str"})
    options = {"attributes": leaf_attributes()} if attributes else {}
    if attributes:
        leaves = leaves[leaves["species"].isin(options["attributes"].index)]
    split = split_classes(
        leaves,
        "species",
        new=new,
        n_examples=n_examples,
        random_state=random_state,
        description="The Flavia leaf images, with features by Lakshika and Talagala (2021), as "
        f"table leaf_id_flavia of the R package modeldata. {R_TERMS}",
    )
    return replace(split, options=split.options | options)


def animal_attributes(continuous: bool = False, data_home: Folder = None) -> pd.DataFrame:
    """50 mammals × 85 attributes: 0 or 1, or people's ratings from 0 to 100, four of them NaN."""
    return _animals(data_home)["continuous" if continuous else "binary"]


def fetch_animals(
    n_target: int | float = 5,
    *,
    continuous: bool = False,
    data_home: Folder = None,
    **splitting: Any,
) -> TransferSplit:
    """One row of 85 attributes for each of 40 "seen" and 10 "unseen" mammals. No image features."""
    unseen = _animals(data_home)["split", "unseen"]
    return split_domains(
        animal_attributes(continuous, data_home).assign(domain=np.where(unseen, "unseen", "seen")),
        target="unseen",
        n_target=n_target,
        description="Animals with Attributes (Lampert et al. 2009), from people's ratings in "
        "Osherson et al. 1991 and Kemp et al. 2006. No terms are stated.",
        **splitting,
    )


def zoo_table(data_home: Folder = None) -> pd.DataFrame:
    """All 101 animals, indexed by name: 15 binary traits, the number of legs, and the kind."""
    return fetch(ZOO, _parse_zoo, data_home)


def fetch_zoo(
    new: int | Collection[str] = ("reptile", "amphibian", "insect"),
    n_examples: int = 1,
    *,
    data_home: Folder = None,
    random_state: Seed = None,
) -> TransferSplit:
    """Animals of seven kinds, of which the `new` ones have `n_examples` each."""
    return split_classes(
        zoo_table(data_home),
        "kind",
        new=new,
        n_examples=n_examples,
        random_state=random_state,
        description="The zoo data of Forsyth (1990), from the UCI Machine Learning Repository.",
    )


def _animals(data_home: Folder) -> pd.DataFrame:
    """From the archive's text files if they lie unpacked in the data home, else from itself."""
    names = (get_data_home(data_home) / ANIMALS.name).with_name("classes.txt")
    if names.exists():
        return parsed(names, _parse_animal_files, ANIMALS.rows)
    return fetch(ANIMALS, _parse_animal_archive, data_home)


def _parse_animal_archive(path: Path) -> pd.DataFrame:
    return _parse_animal_files(zipfile.Path(path, "Animals_with_Attributes2/classes.txt"))


def _parse_animal_files(classes: Any) -> pd.DataFrame:
    """`classes` is the path of that file, on disk or in the archive; the others lie beside it."""

    def read(name: str) -> pd.DataFrame:
        with (classes.parent / f"{name}.txt").open() as file:
            return pd.read_csv(file, sep=r"\s+", header=None, na_values=-1)

    animals, names = read("classes")[1], read("predicates")[1].rename("attribute")
    kinds = ("binary", "continuous")
    tables = {kind: read(f"predicate-matrix-{kind}").set_axis(names, axis=1) for kind in kinds}
    tables["split"] = animals.isin(read("testclasses")[0]).to_frame("unseen")
    return pd.concat(tables, axis=1).set_axis(animals.str.replace("+", " ").rename("animal"))


def _parse_zoo(path: Path) -> pd.DataFrame:
    animals = pd.read_csv(path, names=["animal", *_ZOO_TRAITS, "kind"], index_col="animal")
    return animals.assign(kind=animals["kind"].map(dict(enumerate(_ZOO_KINDS, start=1))))
