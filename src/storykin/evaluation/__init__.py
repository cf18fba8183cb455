"""Accuracy and retrieval figures, with their intervals and paired tests."""

from storykin.evaluation.results import PairedTest, RetrievalResult, TripletResult, paired_test
from storykin.evaluation.scoring import evaluate, evaluate_retrieval
from storykin.evaluation.systems import GivenVectors, Jaccard

__all__ = [
    "GivenVectors",
    "Jaccard",
    "PairedTest",
    "RetrievalResult",
    "TripletResult",
    "evaluate",
    "evaluate_retrieval",
    "paired_test",
]
