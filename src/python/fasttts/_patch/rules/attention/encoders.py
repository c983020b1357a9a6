"""Tags the mask that an encoder makes for its layers."""

import dataclasses
import sys
import weakref
from collections.abc import Hashable
from typing import Any

from torch import Tensor, nn

from fasttts._patch.check import proof, settings
from fasttts._patch.check.isolation import checking
from fasttts._patch.check.runs import Arguments, Unsupported
from fasttts._patch.compiling import is_compiling
from fasttts._patch.rules.attention import masks, padding
from fasttts._patch.sites import MAX_KINDS, Site, why_not_now
from fasttts._patch.source import Function
from fasttts._plain import needs_plain


@dataclasses.dataclass
class _Checked:
    modules: list[weakref.ref[Any]]
    form: masks.Form | None = None
    reason: str = ""
    longest: int = 0
    """The length of the longest mask that was compared in full."""


class Encoder(Site):
    """Serves one expression that makes a mask. Each module that runs it has a check of its own."""

    effect = "gives its attention layers the lengths in its mask"

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.function, self._attributes = function, sorted(function.attributes)
        self._kinds: dict[Hashable, dict[Hashable, _Checked]] = {}

    def tagged(self, mask: Any, arguments: Arguments) -> Any:
        """Returns the mask. The arguments are those with which the function was called."""
        if is_compiling() or not isinstance(mask, Tensor):
            return mask
        if checking.is_active:
            if (rows := padding.running.rows) and rows.site is self:
                rows.tag(mask)
        elif self.is_stopped or needs_plain():
            self.is_on()
        elif not masks.is_square(mask) or mask.requires_grad:
            self.decline("its mask is not a square tensor of constants")
        else:
            masks.attach(mask, tag := self._tag(mask, arguments))
            if tag.form is None:
                self.decline(tag.reason, warns=True)
                tag.reason = f"{self.function.name} was left, since {tag.reason}"
            else:
                self.count()
        return mask

    def _tag(self, mask: Tensor, arguments: Arguments) -> masks.Tag:
        kinds = self._kinds.setdefault(settings.modules_in(arguments), {})
        kind = self._kind_of(arguments), mask.dim()
        checked = kinds.get(kind)
        if checked and any(module() is None for module in checked.modules):
            kinds.clear()  # Another module has the same id.
            checked = None
        if checked is None:
            if len(kinds) >= MAX_KINDS:
                reason = f"its arguments or settings have changed more than {MAX_KINDS} times"
                return masks.Tag(None, reason=reason)
            if reason := why_not_now((*arguments, mask)):
                return masks.Tag(None, reason=reason)
            checked = kinds[kind] = self._check(mask, arguments)
        if (form := checked.form) is None:
            return masks.Tag(None, reason=checked.reason)
        # A causal mask comes from a helper, which may also hide keys that are far away.
        is_new = checked.longest == 0 if form.hides_keys else mask.shape[-1] > checked.longest
        if is_new:
            if reason := why_not_now((mask,)):
                return masks.Tag(None, reason=reason)
            if not form.describes(mask):
                reason = masks.NO_PREFIX if form.hides_keys else "its mask is not always causal"
                checked.form, checked.reason = (form, "") if mask.is_cpu else (None, reason)
                return masks.Tag(None, reason=reason)
            checked.longest = mask.shape[-1]
        elif form.hides_keys and not form.shows_a_prefix(mask):
            return masks.Tag(None, reason=masks.NO_PREFIX)
        return masks.Tag(form, form.lengths(mask))

    def _kind_of(self, arguments: Arguments) -> Hashable:
        """The arguments, and the attributes that could choose another branch."""
        values = list(arguments)
        if arguments and isinstance(arguments[0], nn.Module):
            state = vars(arguments[0])
            values += [state["training"], *map(state.get, self._attributes)]
        # A number such as the scale of some noise may change in every step.
        return tuple([x != 0 if type(x) is float else settings.kind_of(x) for x in values])

    def _check(self, mask: Tensor, arguments: Arguments) -> _Checked:
        modules = (each for each in arguments if isinstance(each, nn.Module))
        checked = _Checked([weakref.ref(each._forward_hooks) for each in modules])
        original = proof.function_of(sys._getframe(), self.function)
        try:
            checked.form = padding.checked_form(self, original, arguments, mask)
        except Unsupported as error:
            checked.reason = str(error)
        else:
            found = (
                "no result depended on padded rows" if checked.form.hides_keys else "it was causal"
            )
            self.place.check = f"{found} on {mask.device}"
        return checked
