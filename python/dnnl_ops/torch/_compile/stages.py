"""Cuts a graph into stages, which PyTorch and we run in turn, with as few as its order allows."""

from __future__ import annotations

import collections

import torch
from torch import fx

from .translation import Translations, is_mutation


def _keeps_its_turn(node: fx.Node) -> bool:
    """Whether it may draw random numbers, or have an effect that the graph does not show."""
    return (
        not isinstance(node.target, torch._ops.OpOverload)
        or node.target.namespace != "aten"
        or torch.Tag.nondeterministic_seeded in node.target.tags
        or not node.users
    )


def _earliest(translations: Translations) -> dict[fx.Node, int]:
    """Even stages are PyTorch's, and odd ones ours. Nothing crosses a change to a tensor."""
    stages: dict[fx.Node, int] = {}
    last = last_turn = last_mutation = 0
    for node in translations.work:
        is_ours = node in translations.ours
        waits = [stages.get(translations.producer(s), 0) for s in translations.sources(node)]
        in_turn = not is_ours and _keeps_its_turn(node)
        waits += [last if is_mutation(node) else last_mutation, last_turn if in_turn else 0]
        stage = max(waits)
        stages[node] = stage = stage + (stage + is_ours) % 2
        last = max(last, stage)
        last_turn = stage if in_turn else last_turn
        last_mutation = stage if is_mutation(node) else last_mutation
    return stages


def _delay_first_stage(translations: Translations, stages: dict[fx.Node, int]) -> None:
    """Moves what follows from the arguments alone to its first reader, to be fused there."""
    first_read: dict[fx.Node, int] = {}
    next_mutation = max(stages.values(), default=0)
    for node in reversed(translations.work):
        if is_mutation(node):
            next_mutation = stages[node]
        if stages[node] == 1 and node in first_read:
            latest = min(first_read[node], next_mutation)
            stages[node] = latest - (latest + 1) % 2
        for source in map(translations.producer, translations.sources(node)):
            first_read[source] = min(first_read.get(source, stages[node]), stages[node])


def cut_into_stages(translations: Translations) -> list[list[fx.Node]]:
    """Each stage is all ours or all PyTorch's, and has its nodes in the graph's order."""
    stages = _earliest(translations)
    _delay_first_stage(translations, stages)
    members = collections.defaultdict(list)
    for node, stage in stages.items():
        members[stage].append(node)
    return [members[stage] for stage in sorted(members)]
