import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import bayes_transfer as bt
from bayes_transfer.models.tree.nested_hdp import nested_hdp, node_names, node_weights


@pytest.fixture(scope="module")
def split():
    return bt.NestedHDP.simulate(random_state=1, n_documents=300, n_tokens=80)


@pytest.fixture(scope="module")
def model(split):
    return bt.NestedHDP(**split.arguments, random_state=0).fit(split.X)


@pytest.fixture(scope="module")
def found(split, model):
    """The fitted node that stands for each planted one."""
    overlap = np.sqrt(split.truth["phi"][0]) @ np.sqrt(model.components_).T
    matched = model.tree_.nodes[linear_sum_assignment(overlap, maximize=True)[1]]
    return dict(zip(split.truth["nodes"], matched, strict=True))


@pytest.mark.parametrize(("n_branches", "depth"), [(3, 1), (2, 3), (3, 2)])
def test_the_likelihood_is_the_sum_over_each_tokens_walks(n_branches, depth):
    rng, forks = np.random.default_rng(0), node_names(n_branches, depth - 1)
    counts, nodes = rng.poisson(1, (2, 5)), node_names(n_branches, depth)
    turn = rng.dirichlet(np.ones(1 + n_branches), (2, len(forks)))
    phi = rng.dirichlet(np.ones(5), len(nodes))

    def walks(choices, route):
        name = ".".join(map(str, route)) or nodes[0]
        if len(route) == depth:
            return phi[nodes.index(name)]
        stop, *moves = choices[forks.index(name)]
        onward = (chance * walks(choices, [*route, k + 1]) for k, chance in enumerate(moves))
        return stop * phi[nodes.index(name)] + sum(onward)

    chances = np.array([walks(choices, []) for choices in turn])
    built = nested_hdp(
        counts, np.arange(2), domains=["a", "b"], words=range(5), n_branches=n_branches, depth=depth
    )
    value = built["words"].eval({built["turn"]: turn, built["phi"]: phi}, mode="FAST_COMPILE")
    assert value == pytest.approx((counts * np.log(chances)).sum())
    np.testing.assert_allclose(node_weights(turn, n_branches, depth) @ phi, chances)


def test_topics_planted_on_one_branch_are_found_on_one_branch(found):
    branches = [{found[node][0] for node in (top, f"{top}.1", f"{top}.2")} for top in "12"]
    assert sorted(map(sorted, branches)) == [["1"], ["2"]]


def test_a_child_that_the_target_never_takes_loses_its_weight_there_only(model, found):
    weights = model.branch_weights_[found["2.2"]]
    assert weights["target"] < 0.05 < weights["source 1"]


def test_the_plot_shows_every_node_with_its_top_words(model):
    texts = [text.get_text().strip() for text in model.plot().texts]
    assert texts[::2] == ["(all)", "1", "1.1", "1.2", "2", "2.1", "2.2"]
    assert texts[5] == " ".join(model.top_words(6).loc["1.1"])


def test_too_large_a_tree_is_refused(split):
    with pytest.raises(ValueError, match="over 1,024 leaves"):
        bt.NestedHDP(n_branches=10, depth=9).fit(split.X)
