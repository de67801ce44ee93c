from bayes_transfer import datasets


def test_every_token_has_a_tag(shared_data):
    for table in (datasets.crossner_table(shared_data), datasets.ud_english_table(shared_data)):
        assert table["tokens"].str.split().str.len().equals(table["tags"].str.split().str.len())
    assert table["genre"].value_counts().tolist() == [1129, 1089, 857, 558, 445]


def test_crossner_names_the_tags_of_the_subjects_asked_for(shared_data):
    split = datasets.fetch_crossner("science", source="politics", data_home=shared_data)
    sizes = {subject: len(tags) for subject, tags in split.options["tag_sets"].items()}
    assert sizes == {"politics": 19, "science": 35}
    assert split.X["subject"].value_counts().to_dict() == {"politics": 1392, "science": 100}


def test_held_out_documents_reach_neither_the_rows_nor_the_dictionary(shared_data):
    split = datasets.fetch_parallel_ud("fr", data_home=shared_data, random_state=0)
    assert not set(split.X["document"]) & set(split.X_test["document"])
    assert (split.X_test["document"].value_counts() == 2).all()
    dictionary = split.options["dictionary"]
    for language, texts in split.X.groupby("language")["text"]:
        kept = " ".join(texts).lower()
        assert all(word in kept for word in dictionary[language])
    assert dictionary.set_index("en")["fr"]["government"] == "gouvernement"


def test_presidents_speak_in_sentences():
    split = datasets.load_presidents("Jimmy Carter", 20, since=1978, random_state=0)
    assert (split.X["president"] == "Jimmy Carter").sum() == 20
    assert split.X_test["tokens"].str.endswith(" .").mean() > 0.9
