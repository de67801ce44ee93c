"""Source and target splits: of example data, of published benchmarks, and of your own frame.

`load_*` works offline and `fetch_*` downloads once. Both pass further keywords, such as
`random_state` and `stratify`, to `split_domains`. `*_table` gives the rows unsplit.
"""

from bayes_transfer.datasets.corpora import (
    AMAZON_TASKS,
    NEWSGROUP_TASKS,
    amazon_reviews_table,
    fetch_amazon_reviews,
    fetch_newsgroups,
    newsgroups_table,
)
from bayes_transfer.datasets.downloads import get_data_home
from bayes_transfer.datasets.few_shot import (
    animal_attributes,
    fetch_animals,
    fetch_zoo,
    leaf_attributes,
    leaves_table,
    load_leaves,
    split_classes,
    zoo_table,
)
from bayes_transfer.datasets.images import (
    fetch_multiple_features,
    fetch_office_caltech,
    fetch_usps_mnist,
    multiple_features_table,
    office_caltech_table,
    usps_mnist_table,
)
from bayes_transfer.datasets.measurements import load_digits, load_personality
from bayes_transfer.datasets.multitask import (
    fetch_ilea_schools,
    fetch_landmine,
    ilea_schools_table,
    landmine_table,
)
from bayes_transfer.datasets.networks import fetch_movielens_networks, fetch_newsgroup_replies
from bayes_transfer.datasets.parallel import fetch_parallel_ud, parallel_ud_table
from bayes_transfer.datasets.ratings import (
    fetch_movielens,
    fetch_movielens_100k,
    load_movielens,
    movielens_100k_table,
    movielens_table,
)
from bayes_transfer.datasets.sentences import (
    crossner_table,
    fetch_crossner,
    fetch_ud_english,
    load_presidents,
    ud_english_table,
)
from bayes_transfer.datasets.split import TransferSplit
from bayes_transfer.datasets.splitting import split_domains
from bayes_transfer.datasets.tables import (
    contraception_table,
    election_table,
    exam_table,
    film_tastes_table,
    load_contraception,
    load_election,
    load_exam,
    load_theophylline,
    load_verbal_aggression,
)
from bayes_transfer.datasets.texts import (
    load_address_eras,
    load_reviews,
    load_state_of_the_union,
    load_tweets,
)

__all__ = [
    "AMAZON_TASKS",
    "NEWSGROUP_TASKS",
    "TransferSplit",
    "amazon_reviews_table",
    "animal_attributes",
    "contraception_table",
    "crossner_table",
    "election_table",
    "exam_table",
    "fetch_amazon_reviews",
    "fetch_animals",
    "fetch_crossner",
    "fetch_ilea_schools",
    "fetch_landmine",
    "fetch_movielens",
    "fetch_movielens_100k",
    "fetch_movielens_networks",
    "fetch_multiple_features",
    "fetch_newsgroup_replies",
    "fetch_newsgroups",
    "fetch_office_caltech",
    "fetch_parallel_ud",
    "fetch_ud_english",
    "fetch_usps_mnist",
    "fetch_zoo",
    "film_tastes_table",
    "get_data_home",
    "ilea_schools_table",
    "landmine_table",
    "leaf_attributes",
    "leaves_table",
    "load_address_eras",
    "load_contraception",
    "load_digits",
    "load_election",
    "load_exam",
    "load_leaves",
    "load_movielens",
    "load_personality",
    "load_presidents",
    "load_reviews",
    "load_state_of_the_union",
    "load_theophylline",
    "load_tweets",
    "load_verbal_aggression",
    "movielens_100k_table",
    "movielens_table",
    "multiple_features_table",
    "newsgroups_table",
    "office_caltech_table",
    "parallel_ud_table",
    "split_classes",
    "split_domains",
    "ud_english_table",
    "usps_mnist_table",
    "zoo_table",
]
