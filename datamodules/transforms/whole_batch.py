"""Steps that have no kernel, but take a whole batch on the device."""

from torch import Tensor, nn

from .extras import Batched
from .foreign import ForeignKernel
from .kernels.builder import Builder, name_of
from .kernels.mixing import holds_mixer
from .kernels.registry import Step


class WholeBatch(ForeignKernel):
    """One step. If it holds a `MixUp` or a `CutMix`, it also gets the labels."""

    portable = keeps_scale = False

    def run_batch(self, images: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor | None]:
        (step,) = self.steps
        if not holds_mixer(step):
            return step(images.clone()), labels
        if labels is None:
            raise ValueError(f"{name_of(step)} needs labels: call pipeline(images, labels).")
        images, labels = step(images, labels)
        return images, labels


def takes_whole_batch(step: Step) -> bool:
    return isinstance(step, Batched) or holds_mixer(step)


def append_whole_batch(step: Step, builder: Builder) -> None:
    builder.to_floats()
    step = step.transforms[0] if isinstance(step, Batched) else step
    if isinstance(step, nn.Module):
        step.to(builder.device)
    kernel = WholeBatch([step], training=builder.training)
    builder.append(kernel, name_of(step), backend="whole batch")
