"""Wraps a Hugging Face decoder so that its cache is in buffers, which become a program's state."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from transformers import cache_utils

from lanewise.errors import ArgumentError, DTypeError, UnsupportedError
from lanewise.programs.program import Program
from lanewise.torch import private
from lanewise.torch.export.model import import_module

_EXAMPLE_LENGTH = 3
_PLAIN_LAYERS = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer)


def import_causal_lm(model: Any, max_length: int) -> Program:
    if not isinstance(model, torch.nn.Module) or not hasattr(model, "config"):
        raise DTypeError(f"expected a Hugging Face model, not {type(model).__name__}")
    if type(max_length) is not int or max_length < _EXAMPLE_LENGTH:
        raise ArgumentError(f"max_length must be an int of at least 3, not {max_length!r}")
    if model.training:
        raise ArgumentError("the model is in training mode; call model.eval() first")
    with torch.no_grad():
        generator = _Generator(model, max_length)
        ids = torch.arange(_EXAMPLE_LENGTH)[None] % generator.vocabulary
        shapes = {"ids": {1: torch.export.Dim("length", min=1, max=max_length)}}
        return import_module(generator, (ids,), None, shapes, type(model).__name__)


class _Layer(cache_utils.StaticLayer):  # type: ignore[misc]
    """All layers start from one count, so a call has one mask and one list of positions.

    A sliding window gets the whole length too, and is left to the mask.
    """

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, count: torch.Tensor) -> None:
        super().__init__(max_cache_len=keys.shape[2])
        self.keys, self.values, self.cumulative_length = keys, values, count
        self.is_initialized = True

    def update(self, keys: Any, values: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        positions = self.cumulative_length + torch.arange(keys.shape[2])
        self.cumulative_length = self.cumulative_length + keys.shape[2]
        self.keys.index_copy_(2, positions, keys)
        self.values.index_copy_(2, positions, values)
        return self.keys, self.values


class _Generator(torch.nn.Module):  # type: ignore[misc]
    count: torch.Tensor

    def __init__(self, model: Any, max_length: int) -> None:
        super().__init__()
        self.model, self._max_length = model, max_length
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = "cache" if "cache" in parameters else "past_key_values"
        self._options: dict[str, int] = {"use_cache": True}
        if "logits_to_keep" in parameters:
            self._options["logits_to_keep"] = 1

        # One token shows what each layer keeps, which no field of a configuration does for all.
        cache, spare = (cache_utils.DynamicCache(config=model.config) for _ in range(2))
        padding = getattr(model.config, "pad_token_id", None)
        token = torch.tensor([[int(padding == 0)]])  # padding would be warned of
        logits = self._logits(token, cache)
        self.vocabulary = logits.shape[-1]
        # Given its positions, a model need not make a tensor as long as the cache's filled part.
        # But some count from another number than 0.
        self._takes_positions = "position_ids" in parameters and torch.equal(
            logits, self._logits(token, spare, position_ids=torch.zeros_like(token))
        )
        self._layers = len(cache.layers)
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        for k, layer in enumerate(cache.layers):
            if type(layer) not in _PLAIN_LAYERS or not layer.is_initialized:
                raise UnsupportedError(
                    f"layer {k} of {type(model).__name__} keeps something else than keys and "
                    "values. Hold its state in buffers, and use lanewise.from_torch"
                )
            for name, x in (("keys", layer.keys), ("values", layer.values)):
                self.register_buffer(
                    f"{name}_{k}", x.new_zeros(1, x.shape[1], max_length, x.shape[3])
                )

    def _logits(self, ids: torch.Tensor, cache: Any, **more: Any) -> Any:
        output = self.model(input_ids=ids, **{self._cache_name: cache}, **self._options, **more)
        if not hasattr(output, "logits"):
            raise DTypeError(
                f"{type(self.model).__name__} gives no logits; use AutoModelForCausalLM"
            )
        return output.logits[:, -1].float()

    def forward(self, ids: torch.Tensor) -> Any:
        private.require(
            self.count + ids.shape[1] <= self._max_length,
            f"these tokens would take the session past its max_length of {self._max_length}; "
            "reset() it, or import the model with a larger one",
        )
        layers = [
            _Layer(self.get_buffer(f"keys_{k}"), self.get_buffer(f"values_{k}"), self.count)
            for k in range(self._layers)
        ]
        positions = (self.count + torch.arange(ids.shape[1]))[None]
        more = {"position_ids": positions} if self._takes_positions else {}
        logits = self._logits(ids, cache_utils.Cache(layers=layers), **more)
        self.count.add_(ids.shape[1])
        return logits
