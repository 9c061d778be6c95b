"""SAM's mask decoder for hundreds of prompts a picture: its weights and its result, in half the time on a CPU.

Each prompt is decoded within a window around it. A prompt has about ten tokens and a window thousands, so each
projection of the image is applied to the prompt's side of the attention instead. Channels stay last throughout.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm

TOKENS = 64  # a side of the embedding
CELLS_PER_TOKEN = 4  # of a mask, along a side


class WindowDecoder:
    """For one picture. `model` is transformers' Sam2Model, and `embeddings` its three maps, from fine to coarse."""

    def __init__(self, model: Any, embeddings: list[Tensor]) -> None:
        self._decoder = model.mask_decoder
        self._dtype = self._decoder.iou_token.weight.dtype
        fine, middle, coarse = embeddings
        coarse = coarse + model.prompt_encoder.no_mask_embed.weight.view(1, -1, 1, 1)
        levels = coarse, model.get_image_wide_positional_embeddings(), middle, fine
        self._maps = [_by_token(level[0].to(self._dtype)) for level in levels]

    def __call__(self, prompts: Tensor, corners: list[list[int]], window: int) -> tuple[Tensor, Tensor]:
        """Prompts are (prompts, tokens, channels), and corners the x and y of their windows, in tokens.

        Returns the logits of three masks each, as (prompts, 3, cells, cells), and the IoUs that SAM expects of them.
        """
        decoder = self._decoder
        image, positions, middle, fine = (
            torch.stack([level[y : y + window, x : x + window] for x, y in corners]).flatten(1, 2)
            for level in self._maps
        )
        outputs = torch.cat([decoder.obj_score_token.weight, decoder.iou_token.weight, decoder.mask_tokens.weight])
        tokens = torch.cat([outputs.expand(len(prompts), -1, -1), prompts.to(self._dtype)], dim=1)
        tokens, image = _two_way(decoder.transformer, tokens, image, positions)
        cells, norm = _upscaled(decoder.upscale_conv1, image, middle), decoder.upscale_layer_norm
        cells = gelu(layer_norm(cells, norm.normalized_shape, norm.weight, norm.bias, norm.eps))
        cells = gelu(_upscaled(decoder.upscale_conv2, cells, fine))
        # The first mask token, which is for unambiguous prompts, is left out.
        heads = [head(tokens[:, 2 + number]) for number, head in enumerate(decoder.output_hypernetworks_mlps)][1:]
        masks = torch.stack(heads, dim=1) @ cells.mT
        masks = masks.view(-1, 3, window, window, 2, 2, 2, 2).permute(0, 1, 2, 4, 6, 3, 5, 7)
        side = window * CELLS_PER_TOKEN
        return masks.reshape(-1, 3, side, side), decoder.iou_prediction_head(tokens[:, 1])[:, 1:]


def _by_token(level: Tensor) -> Tensor:
    """(channels, rows, columns) -> (TOKENS, TOKENS, values), with a token's cells in the order of `_upscaled`."""
    level = level.permute(1, 2, 0)
    while len(level) > TOKENS:
        half = len(level) // 2
        level = level.reshape(half, 2, half, 2, -1).transpose(1, 2).flatten(2)
    return level.contiguous()


def _upscaled(convolution: Any, cells: Tensor, skip: Tensor) -> Tensor:
    """A 2 x 2 transposed convolution, added to `skip`. (prompts, cells, in) -> (prompts, 4 x cells, out)"""
    weight = convolution.weight.permute(0, 2, 3, 1).flatten(1)
    upscaled = skip.view(-1, weight.shape[1]).addmm_(cells.flatten(0, 1), weight)
    return upscaled.view(len(cells), -1, convolution.out_channels).add_(convolution.bias)


def _two_way(transformer: Any, prompt: Tensor, image: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    tokens = prompt
    for layer in transformer.layers:
        if layer.skip_first_layer_pe:
            tokens = _self_attention(layer.self_attn, tokens, tokens)
        else:
            tokens = tokens + _self_attention(layer.self_attn, tokens + prompt, tokens)
        tokens = layer.layer_norm1(tokens)
        placed = image + positions
        tokens = layer.layer_norm2(tokens + _read(layer.cross_attn_token_to_image, tokens + prompt, placed, image))
        tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
        image = layer.layer_norm4(_written(layer.cross_attn_image_to_token, image, placed, tokens + prompt, tokens))
    tokens = tokens + _read(transformer.final_attn_token_to_image, tokens + prompt, image + positions, image)
    return transformer.layer_norm_final_attn(tokens), image


def _self_attention(attention: Any, placed: Tensor, tokens: Tensor) -> Tensor:
    return attention(placed[None], placed[None], tokens[None])[0][0]


def _read(attention: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """The tokens attend to the image. A bias of the keys would shift all scores alike, and so does nothing."""
    heads = attention.num_attention_heads, attention.head_dim
    queries = attention.q_proj(queries).unflatten(2, heads) * attention.scaling
    probes = torch.einsum("pthd,hdc->phtc", queries, attention.k_proj.weight.unflatten(0, heads))
    means = ((probes.flatten(1, 2) @ keys.mT).softmax(dim=2) @ values).view(probes.shape)
    mixed = torch.einsum("phtc,hdc->pthd", means, attention.v_proj.weight.unflatten(0, heads))
    return attention.o_proj(mixed.flatten(2) + attention.v_proj.bias)


def _written(attention: Any, image: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """The image attends to the tokens, and the result is added to it in place."""
    heads = attention.num_attention_heads, attention.head_dim
    keys = attention.k_proj(keys).unflatten(2, heads) * attention.scaling
    probes = torch.einsum("pthd,hdc->phtc", keys, attention.q_proj.weight.unflatten(0, heads))
    offsets = torch.einsum("pthd,hd->pht", keys, attention.q_proj.bias.view(heads))
    scores = (probes.flatten(1, 2) @ queries.mT).unflatten(1, (heads[0], -1)).add_(offsets[..., None])
    values = attention.v_proj(values).unflatten(2, heads)
    outputs = torch.einsum("pthd,chd->phtc", values, attention.o_proj.weight.unflatten(1, heads))
    outputs = outputs + attention.o_proj.bias / heads[0]  # each head's weights sum to 1
    return image.baddbmm_(scores.softmax(dim=2).flatten(1, 2).mT, outputs.flatten(1, 2))
