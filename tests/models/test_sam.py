import pytest
import torch

from mdata.models.sam_decoder import TOKENS, WindowDecoder


@pytest.mark.parametrize(("window", "corners"), [(TOKENS, [[0, 0]]), (10, [[3, 50], [54, 0]])])
@torch.no_grad()
def test_the_window_decoder_gives_what_transformers_gives_for_that_window(window, corners):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    model = transformers.Sam2Model(transformers.Sam2Config()).eval()
    for parameter in model.mask_decoder.parameters():  # the biases start at 0, which would hide a lost one
        parameter.add_(0.05 * torch.randn_like(parameter))
    embeddings = [torch.randn(1, channels, side, side) for channels, side in ((32, 256), (64, 128), (256, 64))]
    prompts = torch.randn(len(corners), 2, 256)
    masks, ious = WindowDecoder(model, embeddings)(prompts, corners, window)
    for number, (x, y) in enumerate(corners):
        levels = zip([*embeddings, model.get_image_wide_positional_embeddings()], (4, 2, 1, 1), strict=True)
        *fine, coarse, positions = (
            level[..., zoom * y : zoom * (y + window), zoom * x : zoom * (x + window)] for level, zoom in levels
        )
        no_mask = model.prompt_encoder.no_mask_embed.weight.view(1, -1, 1, 1)
        expected = model.mask_decoder(coarse, positions, prompts[None, [number]], no_mask, True, fine)
        torch.testing.assert_close(masks[number], expected[0][0, 0], atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(ious[number], expected[1][0, 0], atol=1e-4, rtol=1e-3)
