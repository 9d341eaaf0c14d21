"""A DataModule's three lists of steps, and the order in which a batch passes them."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

from ..transforms import ImageKind, Views, name_of
from ..transforms.compiler import without_random_steps
from ..transforms.kernels.mixing import holds_mixer
from ..transforms.kernels.registry import Step, flatten, walk
from ..transforms.pipeline import EvaluationPipeline
from ..whitening import FittedStep, StoredWhitening


def _views(name: str, steps: Any) -> list[list[Step]]:
    views = list(map(flatten, steps.lists)) if isinstance(steps, Views) else [flatten(steps)]
    if len(views) > 1 and any(holds_mixer(step) for view in views for step in view):
        raise ValueError("Views share their labels, so MixUp and CutMix can't stand in one.")
    for step in walk(views):
        if _awaits_fit(step):
            raise ValueError(
                f"{name_of(step)} in `{name}` is not fitted, and would reach only some batches. "
                "Put it in `preprocess`, which runs on all of them."
            )
    return views


def _awaits_fit(step: Step) -> bool:
    ready = isinstance(step, StoredWhitening)
    return isinstance(step, FittedStep) and not (ready or step.is_fitted_by_user)


@dataclass
class TransformLists:
    """`augment` and `eval_transform` have a list for each view.

    The fitted steps in `preprocess` are copies, so that one list can serve several DataModules.
    """

    augment: list[list[Step]]
    preprocess: list[Step]
    eval_transform: list[list[Step]]
    augment_first: bool

    @classmethod
    def of(cls, augment: Any, preprocess: Any, eval_transform: Any, augment_first: bool) -> Self:
        steps = flatten(preprocess)
        unfitted = list(filter(_awaits_fit, walk(steps)))
        if len(set(unfitted)) != len(unfitted) or unfitted != list(filter(_awaits_fit, steps)):
            raise ValueError("Each fitted step must stand once, and directly, in `preprocess`.")
        own = [deepcopy(step) if isinstance(step, FittedStep) else step for step in steps]
        views = _views("augment", augment), _views("eval_transform", eval_transform)
        return cls(views[0], own, views[1], augment_first)

    def with_augment(self, augment: Any) -> Self:
        return replace(self, augment=_views("augment", augment))

    @property
    def fitted_steps(self) -> list[FittedStep]:
        return [step for step in self.preprocess if isinstance(step, FittedStep)]

    def in_order(self, *, augmented: bool) -> list[list[Step]]:
        """The two lists that the first view passes."""
        return self.of_each_view(self.preprocess, augmented=augmented)[0]

    def of_each_view(self, preprocess: list[Step], *, augmented: bool) -> list[list[list[Step]]]:
        """For each view, its own list and `preprocess`, in the order in which they run."""
        views = self.augment if augmented else self.eval_transform
        return [[own, preprocess] if self.augment_first else [preprocess, own] for own in views]

    def for_evaluation(self, takes: ImageKind, stop: int | None = None) -> list[Step]:
        """The steps of `preprocess`, up to `stop`, that validation and test images pass."""
        earlier = self.eval_transform[0] if self.augment_first else []
        return without_random_steps(takes, earlier, self.preprocess[:stop])

    def preprocessor(self, takes: ImageKind, seed: int) -> EvaluationPipeline:
        lists = self.of_each_view(self.for_evaluation(takes), augmented=False)[0]
        return EvaluationPipeline(*deepcopy(lists), seed=seed)
