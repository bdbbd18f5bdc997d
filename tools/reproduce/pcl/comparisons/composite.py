"""The composite features besides n-grams: length, adjectives, parts of speech, and doc2vec."""

import functools
from collections.abc import Sequence
from typing import Any, Self
from unittest import mock

import numpy as np
from gensim.models.doc2vec import Doc2Vec, TaggedDocument
from gensim.models.keyedvectors import pseudorandom_weak_vector
from gensim.utils import simple_preprocess
from jaxtyping import Float
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, normalize
from textblob.en.taggers import PatternTagger

from .....input_pipeline.text.near_copies import text_hash


def grammar() -> Any:
    """Pattern's tagger comes with its lexicon, so nothing is downloaded."""

    def tagged(texts: Sequence[str]) -> list[str]:
        tagger = PatternTagger()
        return [" ".join(tag for _, tag in tagger.tag(text)) for text in texts]

    def counted(lines: Sequence[str]) -> np.ndarray:
        return np.log1p([(len(tags.split()), tags.count("JJ")) for tags in lines])

    counts = make_pipeline(FunctionTransformer(counted), MinMaxScaler())
    tags = TfidfVectorizer(token_pattern=r"\S+", ngram_range=(1, 2))
    return make_pipeline(FunctionTransformer(tagged), make_union(counts, tags))


class DocumentVectors(TransformerMixin, BaseEstimator):
    def fit(self, texts: Sequence[str], _: Any = None) -> Self:
        documents = [TaggedDocument(simple_preprocess(text), [n]) for n, text in enumerate(texts)]
        self.model_: Any = Doc2Vec(documents, dm=0, min_count=2, epochs=20, workers=1, seed=0)
        return self

    def transform(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        """Training texts are inferred too, so that they look as new ones will."""
        # gensim starts each from Python's hash of the text, which differs in every process.
        start = functools.partial(pseudorandom_weak_vector, hashfxn=text_hash)
        with mock.patch("gensim.models.doc2vec.pseudorandom_weak_vector", start):
            vectors = [self.model_.infer_vector(simple_preprocess(text)) for text in texts]
        return np.asarray(normalize(vectors))
