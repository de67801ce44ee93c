"""The bases of the topic models that classify.

Most extend `bridging`, which carries classes across to unlabelled documents. Those of `described`
carry them to classes that have no documents. Both extend `base`; the other files serve one model
each. Probabilities and verdicts come from the package `scoring`.
"""
