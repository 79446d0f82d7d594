"""Functions that several tests hold results to."""

import numpy as np


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def softmax(x):
    """Along the last axis."""
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)
