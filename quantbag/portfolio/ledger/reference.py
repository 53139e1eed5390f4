"""Handing a large named tuple to compiled routines by its address.

Numba passes a tuple by value, as one argument for each number in it, and copies all of it to read
one field. A pass over the bars holds about 250 numbers, and LLVM is slow to take those copies out
again. A reference reads like the tuple, and is one number.
"""

import hashlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The Numba type of the address of a named tuple."""

    def __init__(self, target: Any) -> None:
        self.target = target
        self.instance_class = target.instance_class
        # Compiled routines are named after their arguments' types, and told apart by that name.
        digest = hashlib.sha256(f"{target}{target.fields}".encode()).hexdigest()
        super().__init__(f"{target.instance_class.__name__}_{digest[:12]}")

    def type_of(self, field: str) -> Any:
        """Give the type of a field. One that is a named tuple is read as a reference too."""
        kind = self.target[self.target.fields.index(field)]
        return Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        pointer = manager.lookup(reference.target).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)  # type: ignore[no-untyped-call]


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, field: str) -> Any:  # type: ignore[override]
        return reference.type_of(field) if field in reference.target.fields else None


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, reference: Reference, pointer: Any, field: str) -> Any:
    place = cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(field))
    return place if isinstance(reference.type_of(field), Reference) else builder.load(place)


def _refer_to(typing: Any, value: Any) -> Any:
    """Give a reference to a named tuple, which is good until the calling function returns.

    It counts no references to the tuple's arrays, so it is for folder kernels and routines.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return Reference(value)(value), emit


refer_to: Any = intrinsic(_refer_to)
