"""Which of a detector's outputs answer for which box, and how wrong they are."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import one_hot

from navmatch.detection.design import ANCHORS, STRIDES, decode

ABSENT, UNSURE = -1, -2  # in place of a class: padding, and a box that is neither object nor background
ANCHOR_RATIO = 2.5
BOX_WEIGHT = 3.0


def overlaps(centres: Tensor, sizes: Tensor, true_centres: Tensor, true_sizes: Tensor) -> tuple[Tensor, Tensor]:
    """The intersection over union; and the same less penalties for distance and shape (Zheng et al., 2020)."""
    apart, reach = (centres - true_centres).abs(), (sizes + true_sizes) / 2
    shared = torch.minimum(reach - apart, torch.minimum(sizes, true_sizes)).clamp(min=0).prod(1)
    iou = shared / (sizes.prod(1) + true_sizes.prod(1) - shared + 1e-6)
    hull = torch.maximum(reach + apart, torch.maximum(sizes, true_sizes))
    shape = (2 / math.pi * (torch.atan2(*(sizes + 1e-6).T) - torch.atan2(*true_sizes.T))) ** 2
    weight = (shape / (1 - iou + shape + 1e-6)).detach()
    return iou, iou - apart.square().sum(1) / hull.square().sum(1) - weight * shape


def detection_loss(outputs: Sequence[Tensor], labels: Tensor, anchors_px: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """`labels` is batch x boxes x (class, centre x and y, width, height)."""
    image, index = torch.nonzero(labels[..., 0] >= 0, as_tuple=True)
    boxes = labels[image, index]
    misfit = (boxes[:, None, 3:] / anchors_px).log().abs().amax(2)
    suited = (misfit < math.log(ANCHOR_RATIO)) | (misfit == misfit.amin(1, keepdim=True))
    box_loss, object_loss, class_loss, total_iou = torch.zeros(4, device=labels.device)
    count = 0
    for level, (output, stride) in enumerate(zip(outputs, STRIDES, strict=True)):
        output = output.float().unflatten(1, (ANCHORS, -1)).movedim(2, -1)
        own = slice(level * ANCHORS, (level + 1) * ANCHORS)
        box, anchor, cells = _answering(boxes[:, 1:3] / stride, suited[:, own], output.shape[2])
        at = image[box], anchor, cells[:, 1], cells[:, 0]
        chosen, truth = output[at], boxes[box]
        found = decode(chosen.sigmoid(), cells, anchors_px[own][anchor], stride)
        iou, complete = overlaps(*found, truth[:, 1:3], truth[:, 3:])
        wanted = torch.zeros_like(output[..., 4]).index_put(at, iou.detach())
        counted = _sure(labels, output.shape[2], stride)[:, None] | (wanted > 0)
        classes = one_hot(truth[:, 0].long(), chosen.shape[1] - 5).float()
        object_loss = object_loss + cross_entropy(output[..., 4], wanted, counted.float(), reduction="sum")
        class_loss = class_loss + cross_entropy(chosen[:, 5:], classes, reduction="sum")
        box_loss, total_iou, count = box_loss + (1 - complete).sum(), total_iou + iou.sum(), count + len(iou)
    return (BOX_WEIGHT * box_loss + object_loss + class_loss) / max(count, 1), {"iou": total_iou / max(count, 1)}


def _answering(centres: Tensor, suited: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes, anchors and cells: each suited anchor answers in a centre's own cell, and in the two nearest to it."""
    own = centres.floor()
    toward = torch.where(centres - own < 0.5, -1, 1)
    cells = own.long()[:, None] + toward[:, None] * torch.tensor([[0, 0], [1, 0], [0, 1]], device=centres.device)
    inside = ((cells >= 0) & (cells < side)).all(2)
    box, anchor, neighbour = torch.nonzero(suited[:, :, None] & inside[:, None], as_tuple=True)
    return box, anchor, cells[box, neighbour]


def _sure(labels: Tensor, side: int, stride: int) -> Tensor:
    """Batch x rows x columns: false in and beside the unsure boxes."""
    middles = (torch.arange(side, device=labels.device) + 0.5) * stride
    near = (middles - labels[..., 1:3, None]).abs() < (labels[..., 3:, None] + stride) / 2
    near &= (labels[..., 0] == UNSURE)[..., None, None]
    return torch.einsum("bny,bnx->byx", near[:, :, 1].float(), near[:, :, 0].float()) == 0
