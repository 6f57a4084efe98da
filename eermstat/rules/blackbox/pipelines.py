"""A ``transformers`` pipeline that classifies texts or images, with scikit-learn's methods."""

from collections.abc import Sequence
from typing import Any

import numpy as np

BATCH = 32


class PipelineClassifier:
    """Its classes are the labels of the pipeline's model. A text that is too long for the model is cut short."""

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline
        self.classes_ = [label for _, label in sorted(pipeline.model.config.id2label.items())]

    def predict_proba(self, inputs: Sequence[Any]) -> np.ndarray:
        inputs = list(inputs)
        if isinstance(inputs[0], str):
            order = np.argsort([len(text) for text in inputs])  # a batch is padded to its longest text
            options = {"truncation": True}
        else:
            inputs = list(map(_as_picture, inputs))
            order = np.arange(len(inputs))
            options = {}
        ordered = [inputs[place] for place in order]
        answers = self.pipeline(ordered, top_k=len(self.classes_), batch_size=BATCH, **options)
        scores = [{each["label"]: each["score"] for each in answer} for answer in answers]
        return np.array([[score[label] for label in self.classes_] for score in scores])[np.argsort(order)]

    def predict(self, inputs: Sequence[Any]) -> np.ndarray:
        chances = self.predict_proba(inputs)
        if len(self.classes_) == 1:  # a model with one output gives a score, and no class
            return chances[:, 0]
        return np.array(self.classes_)[chances.argmax(axis=1)]


def _as_picture(image: Any) -> Any:
    """An array as the picture that a pipeline takes. Fractions are taken to run from 0 to 1."""
    from PIL import Image

    if not isinstance(image, np.ndarray):
        return image
    levels = image * 255 if image.dtype.kind == "f" and image.max() <= 1 else image
    return Image.fromarray(np.rint(levels).astype(np.uint8))
