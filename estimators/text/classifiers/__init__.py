"""The topic models that classify.

Most extend `base.TopicClassifier`, which carries classes across to unlabelled documents. Those of
`described` carry them to classes that have no documents. Each other file serves one model.
"""
