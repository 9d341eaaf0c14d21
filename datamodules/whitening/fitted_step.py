"""The base class of steps that have statistics, ours and users' alike."""

from ast import literal_eval
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial, wraps
from itertools import chain
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn

from ..ops.matmul import full_precision, has_float64
from .base import Operator, Shape, Statistics, as_floats, check_batch, on_batch_or_image

PLAIN_VALUES = "_plain_values"  # the entry of a state_dict for all that is not a tensor
INTERNAL = ("_fitted_by", "_plain_names", "_maps", "_fitted_with", "_recorded")


def is_ours(method: Callable[..., object]) -> bool:
    return method.__module__.startswith("whitelight.")


class FittedStep(nn.Module):
    """A step with statistics. A subclass writes `fit`, `forward` and, if it can, `inverse`.

    All three get floats (N, C, H, W), though callers may pass uint8, and one image (C, H, W) to the
    last two. Tensors that `fit` keeps as attributes become buffers, and are saved with the numbers
    and strings that it keeps.

    Attributes:
        fit_on: Whether a DataModule fits the step on "clean" images or on one "augmented" pass.
    """

    fit_on: Literal["augmented", "clean"] = "clean"
    _fitted_by: Literal["user", "datamodule"] | None = None
    _plain_names: tuple[str, ...] = ()  # the attributes that `fit` set, other than tensors

    def fit(self, images: Tensor) -> Self:
        raise NotImplementedError(f"{type(self).__name__} must define fit(self, images).")

    def inverse(self, images: Tensor) -> Tensor:
        raise ValueError(f"{type(self).__name__} has no inverse: it defines no inverse(images).")

    @property
    def is_fitted_by_user(self) -> bool:
        """Whether `fit` or `load_state_dict` was called, so that a DataModule must not refit."""
        return self._fitted_by == "user"

    def mark_as_fitted_by_datamodule(self) -> None:
        self._fitted_by = "datamodule"

    def borrow(self, fitted_copy: "FittedStep") -> None:
        """Take the statistics of a DataModule's private copy, unless the user gave this its own."""
        if not self.is_fitted_by_user:
            self.load_state_dict(fitted_copy.state_dict())
            self.mark_as_fitted_by_datamodule()

    def on_device(self, shape: Shape, device: torch.device) -> Operator:
        """The step as a function of float32 batches of `shape` (C, H, W) that lie on `device`."""
        self.check_fitted()
        return partial(_run_in_float32, self._with_tensors_on(device))

    def check_fitted(self) -> None:
        if self._fitted_by is None:
            raise ValueError(f"{type(self).__name__} is not fitted: call fit(images) first.")

    def check_fit_input(self, images: Tensor) -> None:
        check_batch(images)
        if images.numel() == 0:
            raise ValueError(f"{type(self).__name__} can't be fitted on no images.")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, wrap in (("fit", _wrap_fit), ("forward", _wrap_map), ("inverse", _wrap_map)):
            method = getattr(cls, name)
            if not is_ours(method) and not hasattr(method, "takes_any_images"):
                wrapped: Any = wraps(method)(wrap(method))
                wrapped.takes_any_images = True
                setattr(cls, name, wrapped)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
            self.__dict__.pop(name, None)  # a placeholder, such as None
            if not hasattr(self, name):
                self.register_buffer(name, None)
        super().__setattr__(name, value)

    def _users_tensors(self) -> Iterator[tuple[str, Tensor]]:
        return chain(self.named_buffers(), self.named_parameters())

    def _with_tensors_on(self, device: torch.device) -> Self:
        if all(tensor.device == device for _, tensor in self._users_tensors()):
            return self
        with torch.inference_mode(False):
            twin = deepcopy(self)
            return (twin if has_float64(device) else twin.float()).to(device)

    def _save_to_state_dict(self, state: Statistics, prefix: str, *args: Any) -> None:
        super()._save_to_state_dict(state, prefix, *args)
        if self._plain_names:
            text = "".join(f"{name!r}: {self._as_literal(name)}," for name in self._plain_names)
            state[prefix + PLAIN_VALUES] = torch.tensor(list(text.encode()), dtype=torch.uint8)

    def _as_literal(self, name: str) -> str:
        value = getattr(self, name)
        text = repr(tuple(value) if isinstance(value, torch.Size) else value)
        try:
            literal_eval(text)
        except (ValueError, SyntaxError):
            raise ValueError(
                f"{type(self).__name__}.fit set `{name}` to a {type(value).__name__}, which can't "
                "be saved. Keep tensors, each as an attribute of its own, or numbers and strings."
            ) from None
        return text

    def _load_from_state_dict(self, state: Statistics, prefix: str, *args: Any) -> None:
        # Names and sizes are known only after a fit, so make room for what the state holds.
        names = (key.removeprefix(prefix) for key in state if key.startswith(prefix))
        own = {name: state[prefix + name] for name in names if "." not in name}
        if any(state[key].numel() for key in state if key.startswith(prefix)):
            self._fitted_by = "user"
        if PLAIN_VALUES in own:
            text = bytes(own.pop(PLAIN_VALUES).tolist()).decode()
            values = literal_eval(f"{{{text}}}")
            self._plain_names = tuple(values)
            self.__dict__.update(values)
        for name, tensor in own.items():
            if name not in self._parameters:
                setattr(self, name, torch.empty_like(tensor))
        tensors = {key: state[key] for key in state if key != prefix + PLAIN_VALUES}
        super()._load_from_state_dict(tensors, prefix, *args)


def _run_in_float32(step: FittedStep, images: Tensor) -> Tensor:
    with full_precision(images.device):
        whitened: Tensor = step(images.clone())  # `forward` may work in place
    return whitened.float()


def _wrap_fit(fit: Callable[..., object]) -> Callable[..., FittedStep]:
    def fit_and_record(self: FittedStep, images: Tensor, *args: Any, **options: Any) -> FittedStep:
        self.check_fit_input(images)
        before = dict(vars(self))
        self._fitted_by = "user"  # already, since `fit` may call `forward`
        try:
            fit(self, as_floats(images), *args, **options)
        except BaseException:
            self._fitted_by = before.get("_fitted_by")
            raise
        changed = [
            name
            for name, value in vars(self).items()
            if (name not in before or before[name] is not value) and name not in INTERNAL
        ]
        self._plain_names = tuple(dict.fromkeys([*self._plain_names, *changed]))
        # A view would keep all images alive, and a Pipeline notices a refit by its new tensors.
        for name, tensor in list(self.named_buffers(recurse=False, remove_duplicate=False)):
            setattr(self, name, tensor.detach().clone())
        return self

    return fit_and_record


def _wrap_map(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def on_any_images(self: FittedStep, images: Tensor, *args: Any, **options: Any) -> Tensor:
        def on_batch(batch: Tensor) -> Tensor:
            self.check_fitted()
            return method(self._with_tensors_on(batch.device), as_floats(batch), *args, **options)

        return on_batch_or_image(on_batch, images)

    return on_any_images
